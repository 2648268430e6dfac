package nodestate

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestFaults(t *testing.T) {
	const backOff = `name: a, state: {waiting: {reason: CrashLoopBackOff, message: back-off 20s}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}`
	const crash = "container a keeps crashing with exit code 137: OOMKilled"
	for name, tc := range map[string]struct {
		status string
		fault  Fault
		detail string
	}{
		"a second crash":                {`containerStatuses: [{restartCount: 1, ` + backOff + `}]`, 0, "CrashLoopBackOff: back-off 20s"},
		"a third crash":                 {`containerStatuses: [{restartCount: 2, ` + backOff + `}]`, Crashing, crash},
		"an init container's":           {`initContainerStatuses: [{restartCount: 2, ` + backOff + `}]`, Crashing, crash},
		"a crash before back-off shows": {`containerStatuses: [{name: a, restartCount: 2, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]`, Crashing, crash},
		"an init container that got by": {`initContainerStatuses: [{restartCount: 9, state: {terminated: {exitCode: 0}}}]`, 0, ""},
		"many restarts, but running":    {`containerStatuses: [{restartCount: 90, state: {running: {}}}]`, 0, ""},
		"one crash after a day's work":  {`containerStatuses: [{restartCount: 90, state: {terminated: {exitCode: 1, startedAt: "2020-01-01T00:00:00Z", finishedAt: "2020-01-02T00:00:00Z"}}}]`, 0, ""},
		"a missing image":               {`containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: not found}}}]`, CannotPull, "ErrImagePull: not found"},
		"a missing Secret may yet come": {`containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError, message: no secret}}}]`, 0, "CreateContainerConfigError: no secret"},
		"a full node may yet make room": {`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: Too many pods}]`, 0, "Unschedulable: Too many pods"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := reducePod(&corev1.Pod{Status: *decode[corev1.PodStatus](t, tc.status)})
			if pod.Fault != tc.fault || pod.Detail != tc.detail {
				t.Errorf("got fault %d, %q; want %d, %q", pod.Fault, pod.Detail, tc.fault, tc.detail)
			}
		})
	}
}

func TestFit(t *testing.T) {
	for name, tc := range map[string]struct {
		spec, taints string
		want         Fit
	}{
		"a matching selector":            {`nodeSelector: {pool: a}`, ``, Eligible},
		"another selector":               {`nodeSelector: {pool: b}`, ``, Unselected},
		"another node's name":            {`nodeName: other`, ``, Unselected},
		"a taint":                        {``, `{key: gpu, effect: NoSchedule}`, Tainted},
		"a tolerated taint":              {`tolerations: [{operator: Exists}]`, `{key: gpu, effect: NoExecute}`, Eligible},
		"a preference":                   {``, `{key: gpu, effect: PreferNoSchedule}`, Eligible},
		"a cordon":                       {``, `{key: node.kubernetes.io/unschedulable, effect: NoSchedule}`, Eligible},
		"no network":                     {``, `{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}`, Tainted},
		"no network, and none is needed": {`hostNetwork: true`, `{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}`, Eligible},
		"the taint of a dead node":       {``, `{key: node.kubernetes.io/unreachable, effect: NoSchedule}`, Sidelined},
	} {
		t.Run(name, func(t *testing.T) {
			node := &Node{Name: "n", Ready: true, Labels: map[string]string{"pool": "a"}, Taints: *decode[[]corev1.Taint](t, "["+tc.taints+"]")}
			if got, _ := placementOf(decode[corev1.PodSpec](t, tc.spec)).fit(node); got != tc.want {
				t.Errorf("got %d, want %d", got, tc.want)
			}
		})
	}
}

func TestASurvivorOfARollbackIsCurrent(t *testing.T) {
	pod := &Pod{Labels: map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: "a", generationLabel: "1"}}
	if !(Template{Hash: "a", Generation: "3"}).Made(pod) || (Template{Hash: "b", Generation: "2"}).Made(pod) || (Template{}).Made(&Pod{}) {
		t.Error("want a pod to be current by its hash, and only so")
	}
}

func TestAPodIsAvailableAfterMinReadySeconds(t *testing.T) {
	ds := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{MinReadySeconds: 10}}
	ready := time.Unix(1e9, 0)
	at := func(d time.Duration) NodePods {
		seen := Snapshot{Nodes: []*Node{{Name: "n", Ready: true}}, Pods: []*Pod{{Node: "n", Ready: true, Since: ready}}}
		return Pair(ds, seen, ready.Add(d))[0]
	}
	if early, late := at(4*time.Second), at(10*time.Second); early.Available || early.AvailableIn != 6*time.Second || !late.Available {
		t.Errorf("got %+v, then %+v", early, late)
	}
}
