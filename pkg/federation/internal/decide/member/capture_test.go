package member

import (
	"errors"
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

func askedToCapture(s *scene) { s.directive().Capture = true }

func (s *scene) capture() *revision.Revision {
	captured := must(Capture(s.read(), []*kube.Object{s.objects[configRef]}))
	*s.state() = Captured(s.read(), captured, nil)
	return captured
}

func TestWhenACaptureIsDue(t *testing.T) {
	captured := func(s *scene) { s.capture() }
	for name, tc := range map[string]struct {
		changes []change
		want    bool
	}{
		"when it is asked for":            {nil, true},
		"not unasked":                     {with(func(s *scene) { s.directive().Capture = false }), false},
		"not of someone else's DaemonSet": {with(foreign), false},
		"not twice":                       {with(captured), false},
		"again for a new assignment":      {with(captured, func(s *scene) { s.directive().Serial++ }), true},
		"again for another bundle":        {with(captured, relabelled), true},
	} {
		s := newScene(append(with(running(rev1), askedToCapture), tc.changes...)...)
		equal(t, name, CaptureIsDue(s.read()), tc.want)
	}
}

func TestACaptureIsAWayBack(t *testing.T) {
	s := newScene(running(rev1), askedToCapture)
	captured := s.capture()
	equal(t, "what is reported", s.state().observed.Captured, captured.Name)
	bundle := must(must(render.New(captured)).For(render.Cluster{}))
	equal(t, "its digest", bundle.Digest, bundleOf(rev1).Digest)
	equal(t, "writes while it is intact", orderOf(s.deliver(bundle, plan.Repair)), order{})
	s.deliver(bundleOf(rev2), plan.Advance)
	equal(t, "the return", describe(s.deliver(bundle, plan.Revert).Changes), "update config, update agent")
	equal(t, "the data", must(s.objects[configRef].Fields())["data"], must(configMap("config", "1").Fields())["data"])
}

func TestACaptureThatFailsIsReportedAndTriedAgain(t *testing.T) {
	state := Captured(newScene(running(rev1), askedToCapture).read(), nil, errors.New("exceeded quota"))
	equal(t, "reason", state.observed.Cause.Reason, v1alpha1.ReasonUnknownRevision)
	equal(t, "the next try", delay(state.Wake()), captureRetry)
}
