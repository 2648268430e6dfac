package placement

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

const badSelector = "{matchExpressions: [{key: env, operator: Near}]}"

var prodInEU = map[string]string{"env": "prod", "region": "eu"}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhetherAClusterIsPlaced(t *testing.T) {
	const notInProd = "clusterSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}"
	// The cluster is named a.
	for name, test := range map[string]struct {
		spec   string
		labels map[string]string
		want   bool
	}{
		"an empty placement has no cluster":    {"{}", prodInEU, false},
		"an empty selector has every cluster":  {"clusterSelector: {}", nil, true},
		"a name places":                        {"clusters: [b, a]", nil, true},
		"a name must match whole":              {"clusters: [a-1]", prodInEU, false},
		"a matching label places":              {"clusterSelector: {matchLabels: {env: prod}}", prodInEU, true},
		"a missing label does not":             {"clusterSelector: {matchLabels: {env: prod}}", nil, false},
		"NotIn leaves out a listed value":      {notInProd, prodInEU, false},
		"NotIn places a cluster with no label": {notInProd, nil, true},
		"every label must match": {
			"clusterSelector: {matchLabels: {env: prod, region: us}}", prodInEU, false,
		},
		"a name adds to the selector": {
			"{clusters: [a], clusterSelector: {matchLabels: {env: dev}}}", prodInEU, true,
		},
		"the selector adds to the names": {
			"{clusters: [b], clusterSelector: {matchLabels: {env: prod}}}", prodInEU, true,
		},
		"an exclusion beats the selector":   {"{clusterSelector: {}, exclude: [a]}", prodInEU, false},
		"an exclusion beats a name":         {"{clusters: [a], exclude: [a]}", prodInEU, false},
		"an exclusion leaves others placed": {"{clusterSelector: {}, exclude: [b]}", prodInEU, true},
		"an exclusion places nothing":       {"exclude: [b]", prodInEU, false},
	} {
		t.Run(name, func(t *testing.T) {
			placement, err := Compile(parse[v1alpha1.Placement](t, test.spec))
			if err != nil {
				t.Fatal(err)
			}
			if got := placement.Has("a", test.labels); got != test.want {
				t.Errorf("placed is %t, want %t", got, test.want)
			}
		})
	}
}

func TestWhatAnOptionalSelectorMatches(t *testing.T) {
	for text, want := range map[string]bool{
		"null":                     true,
		"{}":                       true,
		"matchLabels: {env: prod}": true,
		"matchLabels: {env: dev}":  false,
	} {
		selector, err := Optional(parse[*metav1.LabelSelector](t, text))
		if err != nil {
			t.Fatal(err)
		}
		if got := selector.Matches(labels.Set(prodInEU)); got != want {
			t.Errorf("%s: matches is %t, want %t", text, got, want)
		}
	}
}

func TestWhichWaveAClusterIsIn(t *testing.T) {
	const (
		canary = "{name: canary, clusterSelector: {matchLabels: {env: canary}}}"
		eu     = "{name: eu, clusterSelector: {matchLabels: {region: eu}}}"
		rest   = "{name: rest}"
	)
	canaryInEU := map[string]string{"env": "canary", "region": "eu"}
	for name, test := range map[string]struct {
		waves  []string
		labels map[string]string
		want   int
	}{
		"without waves, the implied one":            {nil, prodInEU, 0},
		"the wave that matches":                     {[]string{canary, eu}, prodInEU, 1},
		"the first of two that match":               {[]string{canary, eu}, canaryInEU, 0},
		"the implied last wave if none matches":     {[]string{canary, eu}, nil, 2},
		"a wave with no selector takes what's left": {[]string{canary, rest, eu}, prodInEU, 1},
		"but not an earlier wave's clusters":        {[]string{canary, rest}, canaryInEU, 0},
	} {
		t.Run(name, func(t *testing.T) {
			waves, err := CompileWaves(parse[[]v1alpha1.Wave](t, "["+strings.Join(test.waves, ", ")+"]"))
			if err != nil {
				t.Fatal(err)
			}
			if got := waves.Of(test.labels); got != test.want {
				t.Errorf("got wave %d, want %d", got, test.want)
			}
		})
	}
}

func TestAnInvalidSelectorIsAnErrorThatSaysWhereItIs(t *testing.T) {
	_, ofPlacement := Compile(parse[v1alpha1.Placement](t, "{clusters: [a], clusterSelector: "+badSelector+"}"))
	_, ofWave := CompileWaves(parse[[]v1alpha1.Wave](t, "[{name: a}, {name: b, clusterSelector: "+badSelector+"}]"))
	for where, err := range map[string]error{"placement.clusterSelector": ofPlacement, "wave b": ofWave} {
		if err == nil || !strings.Contains(err.Error(), where) || !strings.Contains(err.Error(), "Near") {
			t.Errorf("%s: got %v", where, err)
		}
	}
}
