package check

import "testing"

// story is a history, and the one rule that it breaks, if any.
type story struct {
	name, script string
	want         Rule
}

func judgeAll(t *testing.T, stories ...story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			got, _ := History(play(t, s.script), testGrace)
			expect(t, got, s.want)
		})
	}
}

func TestLeaders(t *testing.T) {
	const silenced = "lease a; image host 3 silenced=a; "
	judgeAll(t,
		story{"a standby writes after it is elected", silenced + "lease b; image m1 3 silenced=a", ""},
		story{"a standby writes before it is elected", silenced + "image m1 3 silenced=a; lease b", TwoWriters},
		story{"the sequence rises", "mark m1 sequence=9; mark m1 sequence=10", ""},
		story{"a former leader lowers the sequence", "mark m1 sequence=10; mark m1 sequence=9", TwoWriters},
	)
}

func TestDrift(t *testing.T) {
	const ahead = "waves; config host 3; image host 4; "
	judgeAll(t,
		story{"an edited copy is repaired", ahead + "image m2 0 drift=a; image m2 1", ""},
		story{"its repair brings the next image", ahead + "image m2 0 drift=a; image m2 4", SkippedWave},
		story{"its repair keeps what was added", "image m2 0 drift=a; image m2 1 drift=a", BadRepair},
		story{"an edited copy proves nothing",
			"waves; image host 3; image m1 3; image m1 0 drift=a; ready m1; image m2 3", SkippedWave},
		story{"a deleted copy is made again", ahead + "delete m2 by-hand=true; image m2 1", ""},
		story{"it is made of the next image", ahead + "delete m2 by-hand=true; image m2 4", SkippedWave},
		story{"it is made of an older image", "image host 3; image m2 3; delete m2 by-hand=true; image m2 1", WentBack},
		story{"it is made as the controller last saw it", "image host 3; image m2 3 revision=b; phase c Progressing; " +
			"report m2 revision=a; delete m2 by-hand=true; image m2 1", ""},
		story{"an edited ConfigMap is repaired", ahead + "config m2 drift drift=a; config m2 2", ""},
		story{"its repair keeps an added key", "config m2 drift drift=a; config m2 2 drift=a", BadRepair},
		story{"a deleted ConfigMap is made again", ahead + "delete-config m2 by-hand=true; config m2 2", ""},
		story{"it is made of the next version", ahead + "delete-config m2 by-hand=true; config m2 3", SkippedWave},
		story{"a paused copy is repaired", "image m2 0 drift=a paused=true; image m2 1 paused=true", WrotePaused},
		story{"a paused copy is removed", "mark m2 paused=true; retire; delete m2", WrotePaused},
	)
}

func TestAdoption(t *testing.T) {
	const handedBack = "adopt; gone; mark m1 owners=; mark m2 owners=; "
	const again = handedBack + "image m1 2 owners=; image host 5; propagate; adopt; waves Rollback; "
	const failing = again + "image host 6-missing; image m1 6-missing; "
	judgeAll(t,
		story{"what runs is adopted as it is", handedBack + "propagate; adopt; mark m1", ""},
		story{"adoption restarts the same pods", handedBack + "propagate; adopt; image m1 1", RestartedUnasked},
		story{"nobody asked for adoption", handedBack + "propagate; mark m1", WroteForeign},
		story{"handing back restarts the pods", "adopt; retire; image m1 1 owners=", RestartedUnasked},
		story{"a copy is deleted in place of that", "adopt; retire; delete m1", DeletedUnasked},
		story{"a wanted copy loses its marks", "adopt; mark m1 owners=", DeletedUnasked},
		story{"adoption follows the waves", again + "image m1 5; ready m1; image m2 5", ""},
		story{"adoption skips a wave", again + "image m2 5", SkippedWave},
		story{"a failed adoption returns to what ran", failing + "image m1 2", ""},
		story{"it returns to what never ran", failing + "image m1 5", WrongReturn},
	)
}

func TestSharing(t *testing.T) {
	const shared = "waves; image m2 7 name=other uses=agent; "
	judgeAll(t,
		story{"the ConfigMap outlasts its first user", shared + "retire; delete m2", ""},
		story{"it goes with its first user", shared + "retire; delete m2; delete-config m2", DeletedUnasked},
		story{"the other makes a deleted one again as it has it", "image m2 7 name=other uses=agent; " +
			"config host 3; config m2 3; image m2 1; delete-config m2 by-hand=true; config m2 2 owners=other", ""},
		story{"the other sends it ahead of the waves", shared + "config host 3; config m2 3 owners=other", SkippedWave},
	)
}

func TestSecrets(t *testing.T) {
	const placed = "secret host 3; secret m1 3; image m1 1; ready m1; secret m2 3; image m2 1; "
	const staged = "waves Rollback; stage; " + placed
	const withdrawn = staged + "image host 4-missing; phase b Progressing; image m1 4-missing revision=b; " +
		"phase b RollingBack; image m1 1; secret host 5; secret m1 5; "
	const needed = "secret m1 3 keys=old; image host 4 needs=old; image m1 4 needs=old; "
	judgeAll(t,
		story{"an immediate Secret needs no wave", "waves; " + placed + "secret host 4; secret m2 4", ""},
		story{"an immediate Secret goes back", placed + "secret host 4; secret m2 4; secret m2 3", WentBack},
		story{"a staged one follows the waves",
			staged + "secret host 4; secret m1 4; image m1 1; ready m1; secret m2 4", ""},
		story{"a staged one skips a wave", staged + "secret host 4; secret m2 4", SkippedWave},
		story{"it restarted no pod of the first wave",
			staged + "secret host 4; secret m1 4; ready m1; secret m2 4", SkippedWave},
		story{"an undo takes it back",
			staged + "secret host 4; secret m1 4; image m1 1; undo b; secret m1 3; image m1 1", ""},
		story{"it goes back unasked", staged + "secret host 4; secret m1 4; image m1 1; secret m1 3", WentBack},
		story{"a renewal is staged on the good image", withdrawn + "image m1 1", ""},
		story{"a renewal brings a withdrawn image back", withdrawn + "image m1 4-missing", Relapsed},
		story{"a key stays until the copy has changed",
			needed + "secret m1 5 keys=old,new; image m1 6; secret m1 5 keys=new", ""},
		story{"a key goes first", needed + "secret m1 5 keys=new", LostKey},
		story{"a Secret goes before its copy", placed + "delete-secret m1", DeletedUnasked},
		story{"a revision holds a digest", "store revision-of a data=digest", ""},
		story{"a revision holds the value", "store revision-of a data=" + Password, LeakedSecret},
	)
}

func TestNodeSelectors(t *testing.T) {
	const held = "phase b Progressing; hold h m1; "
	const narrowed = held + "approve-loss h; image m1 3 disk=ssd revision=b; "
	const widened = narrowed + "image m1 4 revision=c; "
	judgeAll(t,
		story{"nodes are lost unasked", "image m1 3 disk=ssd", LostNodes},
		story{"they are lost while held", held + "image m1 3 disk=ssd revision=b", LostNodes},
		story{"they are lost after approval", narrowed, ""},
		story{"another hold was approved", held + "approve-loss g; image m1 3 disk=ssd revision=b", LostNodes},
		story{"another cluster was approved", narrowed + "image m2 3 disk=ssd revision=b", LostNodes},
		story{"fewer were approved", held + "approve-loss h; image m1 3 disk=none revision=b", LostNodes},
		story{"a gained node makes up for none", narrowed + "image m1 4 disk=hdd revision=c", LostNodes},
		story{"a trial goes back to the nodes before", widened + "image m1 5 disk=ssd revision=d", ""},
		story{"a completed one does",
			widened + "phase c Complete; report m1; image m1 5 disk=ssd revision=d", LostNodes},
	)
}

func TestWhoGoesFirst(t *testing.T) {
	const three = "select m3; config m3 2; image m3 1; waves; "
	const noCanary = three + "exclude m1; image host 3; image m2 3; "
	const late = three + "image host 3; image m1 3; ready m1; phase b Complete; image m2 3 revision=b; "
	const gated = "waves approval=true; image host 3; image m1 3; ready m1; "
	judgeAll(t,
		story{"a stand-in goes first", noCanary + "ready m2; image m3 3", ""},
		story{"another goes beside it", noCanary + "image m3 3", NoneWentFirst},
		story{"a paused stand-in yields", noCanary + "mark m2 paused=true; image m3 3", ""},
		story{"one catches up first", late + "ready m2; image m3 3 revision=b", ""},
		story{"two catch up together", late + "image m3 3 revision=b", NoneWentFirst},
		story{"a wave is approved", gated + "approve b/rest; image m2 3 revision=b", ""},
		story{"another revision was approved", gated + "approve a/rest; image m2 3 revision=b", Unapproved},
		story{"a ConfigMap goes before the approval",
			"waves approval=true; config host 3; config m1 3; image m1 1; ready m1; config m2 3", Unapproved},
	)
}

func TestReturns(t *testing.T) {
	const failing = "waves Rollback; image host 3; image host 4-missing; " +
		"phase b Progressing; image m1 4-missing revision=b; "
	judgeAll(t,
		story{"RolledBack follows the return", failing + "phase b RollingBack; image m1 1; phase b RolledBack", ""},
		story{"RolledBack is said before it", failing + "phase b RolledBack; image m1 1", NotRolledBack},
		story{"a cluster returns to what it never ran", failing + "image m1 3", WrongReturn},
		story{"it returns to an earlier failure",
			failing + "image host 5; image m1 5; image m1 4-missing", WrongReturn},
	)
}
