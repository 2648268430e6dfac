package clusters

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	readyMetric = prometheus.NewDesc("daemonfleet_cluster_ready",
		"Whether a member is Ready (1) or not (0), with the reason of its condition.",
		[]string{"cluster", "reason"}, nil)
	expiryMetric = prometheus.NewDesc("daemonfleet_cluster_credential_expiry_timestamp_seconds",
		"When a member's stored certificate or token expires. Absent if it does not say.", []string{"cluster"}, nil)
	overLimitMetric = prometheus.NewDesc("daemonfleet_clusters_over_limit",
		"How many more members are registered than one controller supports.", nil, nil)
)

// collector reads the registrations at each scrape, so no series outlives its registration.
type collector struct{ registry *Registry }

func (collector) Describe(out chan<- *prometheus.Desc) {
	out <- readyMetric
	out <- expiryMetric
	out <- overLimitMetric
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	c.registry.mu.Lock()
	registrations := slices.Collect(maps.Values(c.registry.registrations))
	c.registry.mu.Unlock()
	overLimit := max(len(registrations)-maxMembers, 0)
	out <- prometheus.MustNewConstMetric(overLimitMetric, prometheus.GaugeValue, float64(overLimit))
	for _, reg := range registrations {
		cluster, _, expiry := reg.state()
		if cluster == nil {
			continue
		}
		ready := 0.0
		if cluster.Connection != nil {
			ready = 1
		}
		out <- prometheus.MustNewConstMetric(readyMetric, prometheus.GaugeValue, ready, reg.name, cluster.Reason)
		if !expiry.IsZero() {
			out <- prometheus.MustNewConstMetric(expiryMetric, prometheus.GaugeValue, float64(expiry.Unix()), reg.name)
		}
	}
}
