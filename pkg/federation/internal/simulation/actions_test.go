package simulation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// topic is a kind of action. A history has few topics, so that actions which bear on each other meet often.
type topic string

const (
	// changes is in every history.
	changes     topic = "changes"
	steering    topic = "steering"
	specEdits   topic = "spec edits"
	sources     topic = "sources"
	secrets     topic = "secrets"
	clusterEdit topic = "cluster edits"
	removals    topic = "removals"
	drifts      topic = "drift"
	ownership   topic = "ownership"
	sharing     topic = "sharing"
	nodeChanges topic = "nodes"
	outages     topic = "outages"
	restarts    topic = "restarts"
	restores    topic = "restores"
)

// action is something that a user or a fault does to a random agent and member.
type action struct {
	name   string
	topic  topic
	weight int
	// run reports false if the action does not apply now.
	run func(w *world, a *agent, m *member) bool
}

var actions = []action{
	{"push a good image", changes, 4, pushGoodImage},
	{"push a bad image", changes, 4, pushBadImage},
	{"edit the ConfigMap", changes, 1, editConfigMap},
	{"approve a wave", changes, 8, approveWave},
	{"approve the removals", changes, 6, approveRemovals},
	{"approve the loss of nodes", changes, 4, approveLoss},
	{"create the Propagation again", changes, 8, recreatePropagation},

	{"promote", steering, 3, promote},
	{"undo", steering, 4, undo},
	{"retry", steering, 8, retry},
	{"pause or resume the rollout", steering, 3, pauseRollout},
	{"apply an earlier manifest", steering, 3, applyEarlier},

	{"edit the rollout", specEdits, 4, editRollout},
	{"edit the overrides", specEdits, 4, editOverrides},
	{"edit the dependencies", specEdits, 2, editDependencies},
	{"edit ignoreFields", specEdits, 3, editIgnoreFields},
	{"misspell the first wave", specEdits, 2, misspellWave},
	{"suspend or resume", specEdits, 2, suspend},

	{"rename the ConfigMap", sources, 3, renameConfigMap},
	{"edit the role", sources, 2, editRole},
	{"rotate the Secret", sources, 3, rotateSecret},
	{"delete a dependency on the host", sources, 2, deleteSource},
	{"delete the binding on the host", sources, 8, deleteBinding},
	{"edit the base", sources, 4, editBase},
	{"edit the node selector", sources, 3, editNodeSelector},
	{"push content whose name is taken", sources, 4, pushCollision},

	{"renew the credentials", secrets, 10, renewCredentials},
	{"edit secretUpdates", secrets, 1, editSecretUpdates},

	{"move a cluster to another wave", clusterEdit, 3, relabel("env", "canary", "staging", "prod")},
	{"move a cluster to another zone", clusterEdit, 3, relabel("zone", "a", "b", "")},
	{"retag one cluster or all", clusterEdit, 14, retag},
	{"pause or resume a cluster", clusterEdit, 3, annotateCluster(annotationPaused)},
	{"pause or resume a copy", clusterEdit, 3, pauseCopy},
	{"unregister or register a cluster", clusterEdit, 2, toggleRegistration},

	{"move a cluster to another fleet", removals, 6, relabel("fleet", "edge", "core", "core")},
	{"edit the placement", removals, 5, editPlacement},
	{"edit maxRemovals", removals, 1, editRemovalLimit},
	{"edit deletionPolicy", removals, 1, editDeletionPolicy},
	{"delete the base", removals, 2, deleteBase},
	{"delete the Propagation", removals, 2, deletePropagation},
	{"purge a cluster", removals, 1, annotateCluster(annotationLeaving)},

	{"change a copy", drifts, 4, changeCopy},
	{"change a copied ConfigMap", drifts, 3, changeCopiedConfigMap},
	{"delete a copied object", drifts, 4, deleteCopied},
	{"strip the managed label", drifts, 2, stripLabel},

	{"install by hand", ownership, 4, installByHand},
	{"take a copy over by hand", ownership, 2, takeOver},
	{"edit conflictPolicy", ownership, 3, editConflictPolicy},

	{"edit the shared ConfigMap", sharing, 3, editConfigMap},
	{"edit waitFor", sharing, 2, editWaitFor},

	{"stop or start a kubelet", nodeChanges, 6, toggleNode},
	{"add a node", nodeChanges, 1, addNode},
	{"delete a node", nodeChanges, 2, deleteNode},

	{"cut a member off or reconnect it", outages, 7, toggleMember},
	{"make a member flaky", outages, 3, makeMemberFlaky},
	{"make the host flaky", outages, 3, makeHostFlaky},

	{"restart the controller", restarts, 4, restartController},
	{"crash after a few writes", restarts, 6, crashSoon},
	{"restart a worker", restarts, 3, restartWorker},

	{"back the host up", restores, 20, backUp},
	{"restore the host", restores, 8, restore},
	{"restore the Propagation without its status", restores, 2, restoreWithoutStatus},
	{"delete the ControllerRevisions", restores, 2, deleteRevisions},
}

func (w *world) chooseTopics() {
	w.topics = sets.New(changes)
	// Faults and removals are listed twice, since most of what can go wrong needs them.
	choices := []topic{steering, specEdits, sources, secrets, clusterEdit, removals, removals, drifts, ownership,
		sharing, nodeChanges, outages, outages, restarts, restarts, restores}
	choices = slices.DeleteFunc(choices, func(t topic) bool { return t == sharing && !w.size.secondAgent })
	for range w.size.topics {
		w.topics.Insert(pick(w.clock, choices...))
	}
	w.log("a %s history with the topics %v", w.size.name, sets.List(w.topics))
}

// act does one action, picked by weight among those that apply.
func (w *world) act() {
	var lots []*action
	for i, candidate := range actions {
		for range candidate.weight * count(w.topics.Has(candidate.topic)) {
			lots = append(lots, &actions[i])
		}
	}
	for w.result.violation == nil {
		next, a, m := pick(w.clock, lots...), pick(w.clock, w.agents...), pick(w.clock, w.members...)
		lines := len(w.result.trace)
		w.log("=== %s", next.name)
		if next.run(w, a, m) {
			w.saw(next.name)
			return
		}
		w.result.trace = w.result.trace[:lines]
	}
}
