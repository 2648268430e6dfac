package propagation

import "time"

// The host writes that no member waits for yield to delivery, of any Propagation:
// in a burst they would take a third of what the servers and this process can do.
// They go ahead once no member has been ordered or written for a lull, and after
// maxYield at the latest. A member that hangs is not written, so it holds nothing up.
const (
	minLull  = 30 * time.Millisecond
	maxYield = 3 * time.Second
	// yieldPerCluster raises maxYield where status is large, and so costs the host much.
	yieldPerCluster = 6 * time.Millisecond
)

func (p *Planner) noteDelivery() {
	now := time.Now()
	p.lastDelivery.Store(&now)
}

// yields reports whether publishing must wait, and if so asks for another pass.
func (p *pass) yields() bool {
	r := &p.reporting
	if r.yieldingSince.IsZero() {
		r.yieldingSince = p.now
	}
	last := p.lastDelivery.Load()
	if last == nil {
		return false
	}
	lull := minLull + 2*p.gatherTime()
	limit := max(maxYield, time.Duration(len(p.seated))*yieldPerCluster)
	if !p.now.Before(last.Add(lull)) || !p.now.Before(r.yieldingSince.Add(limit)) {
		return false
	}
	// The longer delivery has gone on, the less often it is worth a pass to look.
	p.wakeAt(last.Add(lull + p.now.Sub(r.yieldingSince)/8))
	return true
}
