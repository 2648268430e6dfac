package drift

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

// pod returns a DaemonSet with the given image, pod annotations and variables, the latter two as YAML.
func pod(t *testing.T, image, annotations, env string) (object fieldpath.Tree) {
	t.Helper()
	if annotations != "" {
		annotations = "metadata: {annotations: {" + annotations + "}}, "
	}
	if env != "" {
		env = ", env: [" + env + "]"
	}
	text := "{kind: DaemonSet, metadata: {name: a}, spec: {template: {" + annotations +
		"spec: {containers: [{name: c, image: " + image + env + "}]}}}}"
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

const (
	own         = "{name: OWN, value: x}"
	stakaterA   = "{name: STAKATER_TLS_SECRET, value: aa}"
	stakaterB   = "{name: STAKATER_TLS_SECRET, value: bb}"
	stakaterC   = "{name: STAKATER_TLS_SECRET, value: cc}"
	stakaterMap = "{name: STAKATER_CONF_CONFIGMAP, value: dd}"
	notAStamp   = "{name: STAKATER_TLS_SECRET, valueFrom: {secretKeyRef: {name: s, key: k}}}"
	waveA       = "wave.pusher.com/config-hash: aa"
	waveB       = "wave.pusher.com/config-hash: bb"
)

func TestAReloadersStampIsNotDrift(t *testing.T) {
	for name, c := range map[string]struct {
		base, live fieldpath.Tree
		want       State
		suspect    string
	}{
		"a first variable": {pod(t, "v1", "", ""), pod(t, "v1", "", stakaterA), Current, ""},
		"two variables":    {pod(t, "v1", "", own), pod(t, "v1", "", own+","+stakaterA+","+stakaterMap), Current, ""},
		"Reloader's annotation": {
			pod(t, "v1", "", ""), pod(t, "v1", "reloader.stakater.com/last-reloaded-from: x", ""), Current, "",
		},
		"another value than the base's": {
			pod(t, "v1", waveA, stakaterA), pod(t, "v1", waveB, stakaterB), Current, "",
		},
		"the base's stamp is removed":     {pod(t, "v1", waveA, ""), pod(t, "v1", "", ""), Drifted, ""},
		"an edit beside a stamp":          {pod(t, "v1", "", ""), pod(t, "v2", waveA, own), Drifted, ""},
		"a reference under such a name":   {pod(t, "v1", "", ""), pod(t, "v1", "", notAStamp), Drifted, ""},
		"a stamp over the base's setting": {pod(t, "v1", "", notAStamp), pod(t, "v1", "", stakaterA), Drifted, ""},
		"an unknown variable":             {pod(t, "v1", "", ""), pod(t, "v1", waveA, own), Drifted, "OWN"},
		"an unknown annotation":           {pod(t, "v1", "", own), pod(t, "v1", "a.b: c", own), Drifted, "a.b"},
	} {
		target := NewTarget(c.base, nil)
		_, record := target.Request(nil, Record{})
		if got := target.Compare(c.live, record); got != c.want || Edited(c.live, record, nil) != (c.want == Drifted) {
			t.Errorf("%s: the state is %d, want %d; edited: %t", name, got, c.want, Edited(c.live, record, nil))
		}
		if got := target.SoleAddition(c.live, record); got != c.suspect {
			t.Errorf("%s: the sole addition is %q, want %q", name, got, c.suspect)
		}
	}
}

func TestAWriteKeepsAReloadersStampUnlessTheBaseChangesIt(t *testing.T) {
	plain, stamped := pod(t, "v1", "", ""), pod(t, "v1", "", stakaterA)
	for name, c := range map[string]struct{ sent, live, next, want fieldpath.Tree }{
		"a repair": {
			plain, pod(t, "v9", waveA, stakaterMap+","+own+","+stakaterA),
			plain, pod(t, "v1", waveA, stakaterMap+","+stakaterA),
		},
		"a new image": {plain, stamped, pod(t, "v2", "", ""), pod(t, "v2", "", stakaterA)},
		"the base's stamp is as it was": {
			stamped, pod(t, "v1", "", stakaterB), pod(t, "v2", "", stakaterA), pod(t, "v2", "", stakaterB),
		},
		"the base is restarted": {
			stamped, pod(t, "v1", "", stakaterB), pod(t, "v1", "", stakaterC), pod(t, "v1", "", stakaterC),
		},
		"the base's restart is taken back": {stamped, stamped, plain, plain},
		"but not the member's since":       {stamped, pod(t, "v1", "", stakaterB), plain, pod(t, "v1", "", stakaterB)},
		"the base's own setting":           {plain, stamped, pod(t, "v1", "", notAStamp), pod(t, "v1", "", notAStamp)},
	} {
		_, record := NewTarget(c.sent, nil).Request(nil, Record{})
		target := NewTarget(c.next, nil)
		body, record := target.Request(c.live, record)
		if !reflect.DeepEqual(body, c.want) || target.Compare(body, record) != Current {
			t.Errorf("%s: sent %s, whose state is %d", name, digest.JSON(body), target.Compare(body, record))
		}
	}
}

func TestRecordsThatCoverAReloadersStampStillFit(t *testing.T) {
	plain, stamped := pod(t, "v1", "", ""), pod(t, "v1", waveA, stakaterA)
	if NewTarget(stamped, nil).Compare(stamped, Record{Rendered: digest.Of(Content(stamped))}) != Current {
		t.Error("a copy of a base with stamps needs a write")
	}
	admitted := Record{Rendered: digest.Of(Content(plain)), Accepted: digest.Of(Content(stamped))}
	if NewTarget(plain, nil).Compare(stamped, admitted) != Current {
		t.Error("a copy that a webhook stamped needs a write")
	}
}
