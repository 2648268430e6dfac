package check

import (
	"fmt"
	"time"
)

// Rule names a promise.
type Rule string

// The ways to break one.
const (
	DeletedUnasked Rule = "deleted-unasked"
	WroteForeign   Rule = "wrote-foreign"
	WrotePaused    Rule = "wrote-paused"
	SkippedWave    Rule = "skipped-wave"
	Unapproved     Rule = "unapproved"
	// NoneWentFirst is a change that reached a second cluster while a stand-in, or the first to catch up,
	// still tried it.
	NoneWentFirst Rule = "none-went-first"
	WentBack      Rule = "went-back"
	// WrongReturn is a rollback to something that the cluster has no reason to trust.
	WrongReturn Rule = "wrong-return"
	// Relapsed is a revision written again to a cluster that it was rolled back from.
	Relapsed Rule = "relapsed"
	// StoppedUnasked is a rollout that halted or rolled back with nothing wrong in its revision.
	StoppedUnasked Rule = "stopped-unasked"
	NotRolledBack  Rule = "not-rolled-back"
	LostNodes      Rule = "lost-nodes"
	// BadRepair is a write that differs from what the host had under the same version.
	BadRepair Rule = "bad-repair"
	// RestartedUnasked is an adoption or a handing back that replaced pods for nothing.
	RestartedUnasked Rule = "restarted-unasked"
	LostKey          Rule = "lost-key"
	LeakedSecret     Rule = "leaked-secret"
	// TwoWriters is a write by a standby, or by a leader that has been replaced.
	TwoWriters   Rule = "two-writers"
	NotConverged Rule = "not-converged"
)

// Violation is a broken promise.
type Violation struct {
	Rule Rule
	Time time.Time
	What string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s at %s: %s", v.Rule, v.Time.Format("15:04:05.000"), v.What)
}

// Kind is something that the rules have had to judge.
type Kind string

// The kinds. Each is counted from what the clusters stored, not from the steps that were meant to cause it.
const (
	Changes          Kind = "changes of copies"
	WavesPassed      Kind = "changes after an earlier wave"
	Approvals        Kind = "changes after an approval"
	StandIns         Kind = "changes of stand-ins"
	CatchUps         Kind = "clusters that caught up"
	Rollbacks        Kind = "returns"
	Deletions        Kind = "removed copies"
	Takeovers        Kind = "changes of leader"
	SilencedEdits    Kind = "writes of an edit made under a dead or frozen leader"
	CopyRepairs      Kind = "repairs of edited copies"
	CopiesRemade     Kind = "deleted copies made again"
	DependencyEdits  Kind = "repairs of edited dependencies"
	DependencyRemade Kind = "deleted dependencies made again"
	Adoptions        Kind = "adoptions"
	HandedBack       Kind = "copies handed back"
	SharedChanges    Kind = "changes of shared ConfigMaps"
	SharerRemovals   Kind = "removed copies that shared a ConfigMap"
	ImmediateSecrets Kind = "changes of immediate Secrets"
	StagedSecrets    Kind = "changes of staged Secrets"
	KeysKept         Kind = "removed keys kept for a copy"
	CoverageHolds    Kind = "held losses of nodes"
	CoverageLosses   Kind = "approved losses of nodes"
)

// Kinds lists them all.
var Kinds = []Kind{
	Changes, WavesPassed, Approvals, StandIns, CatchUps, Rollbacks, Deletions, Takeovers, SilencedEdits,
	CopyRepairs, CopiesRemade, DependencyEdits, DependencyRemade, Adoptions, HandedBack, SharedChanges, SharerRemovals,
	ImmediateSecrets, StagedSecrets, KeysKept, CoverageHolds, CoverageLosses,
}

// Counts say how much the rules had to judge, since an idle controller breaks none of them.
type Counts map[Kind]int
