package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/cli"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation"
)

// historyEntry is a revision as -o prints it.
type historyEntry struct {
	Number   int64     `json:"number"`
	Revision string    `json:"revision"`
	Created  time.Time `json:"created"`
	// Clusters counts those that status lists as holding the revision.
	Clusters int      `json:"clusters"`
	Images   []string `json:"images"`
	Notes    []string `json:"notes,omitempty"`
}

func newHistory(env *cli.Env) *cobra.Command {
	var output cli.Output
	cmd := onPropagation(env, &cobra.Command{
		Use:   "history NAME",
		Short: "List the revisions that the host keeps",
		Long: `List the revisions that the host keeps, oldest first. One that is marked as unproven did not complete
its last rollout, and an undo does not go to it. One that is marked as adopted or captured is what a cluster
was found to run. "Secrets changed" marks one in which a staged Secret differs from the numbered revision before it.`,
		Example: "  daemonfleet rollout history fluent-bit -n logging",
	}, func(ctx context.Context, t *target) error {
		revisions, err := federation.History(ctx, t.client, t.Propagation)
		if err != nil {
			return err
		}
		entries := historyEntries(&t.Status, revisions)
		if output.Structured() {
			return output.Print(env.Out, entries)
		}
		if len(entries) == 0 {
			env.Progressf("%s has no revision: %s", t.key, t.readiness())
			return nil
		}
		table := cli.NewTable("NUMBER", "REVISION", "AGE", "CLUSTERS", "IMAGES", "NOTES")
		for _, e := range entries {
			number := "-"
			if e.Number > 0 {
				number = fmt.Sprint(e.Number)
			}
			table.Row(number, e.Revision, duration.HumanDuration(time.Since(e.Created)), e.Clusters, strings.Join(e.Images, ","), strings.Join(e.Notes, ", "))
		}
		return table.Print(env.Out)
	})
	output.AddFlag(cmd)
	return cmd
}

func historyEntries(status *v1alpha1.PropagationStatus, revisions []federation.Revision) []historyEntry {
	holders := map[string]int{}
	for _, cluster := range status.Clusters {
		holders[cluster.Revision]++
	}
	entries := make([]historyEntry, len(revisions))
	for i, r := range revisions {
		e := historyEntry{Number: r.Number, Revision: r.Name, Created: r.Created, Clusters: holders[r.Name], Images: r.Images}
		if r.Captured {
			e.Notes = append(e.Notes, "captured")
		} else if r.Adopted {
			e.Notes = append(e.Notes, "adopted")
		}
		if r.SecretsChanged {
			e.Notes = append(e.Notes, "Secrets changed")
		}
		if status.Rollout != nil && r.Name == status.Revision {
			e.Notes = append(e.Notes, "newest", string(status.Rollout.Phase))
		}
		if status.Rollout != nil && r.Name == status.Rollout.LastGoodRevision {
			e.Notes = append(e.Notes, "last good")
		}
		if status.Rollout != nil && r.Name == status.Rollout.PreviousGoodRevision {
			e.Notes = append(e.Notes, "previous good")
		}
		if status.Rollout != nil && slices.Contains(status.Rollout.UnprovenRevisions, r.Name) {
			e.Notes = append(e.Notes, "unproven")
		}
		entries[i] = e
	}
	return entries
}
