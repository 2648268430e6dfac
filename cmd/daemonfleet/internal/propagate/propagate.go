// Package propagate is the command that puts a DaemonSet under management.
package propagate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/cli"
	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/hostplan"
	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/progress"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/manifest"
	"daemonfleet.io/daemonfleet/internal/textfile"
)

type command struct {
	env     *cli.Env
	request hostplan.Request
	dryRun  bool
	wait    bool
	timeout time.Duration
	output  cli.Output
}

// NewCommand returns `daemonfleet propagate`.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{env: env}
	var runOnHost bool
	cmd := &cobra.Command{
		Use:   "propagate (NAME | -f FILE)",
		Short: "Send a DaemonSet and what it depends on to the fleet",
		Long: fmt.Sprintf(`With NAME, propagates a DaemonSet that is already on the host, and does not change it.

With -f, takes an install manifest as published, or the output of "helm template". The DaemonSets, their namespace and
what they depend on are applied to the host, and each DaemonSet gets a Propagation. The rest is listed as not applied.
A new DaemonSet is only a template and runs no pod on the host, unless you pass --run-on-host. Nothing is applied
until the host has accepted every object in a dry run. The files may hold %d MiB in all, nested up to %d levels.

A new Propagation needs --cluster-selector, --clusters or --all-clusters, unless it is in the files. In one that
exists, only what you pass changes.

--canary writes the safe rollout: a first wave of those clusters with a soak, onFailure: Rollback and
secretUpdates: Staged. Other waves are kept, and follow it. A wave that is named canary, or else has that selector,
is moved to the front and reused.`,
			manifest.MaxBytes>>20, textfile.MaxDepth),
		Example: `  # Run a published agent on every cluster
  daemonfleet propagate -f kube-flannel.yml --all-clusters --wait

  # Take over a chart that the production clusters already run
  helm template agent ./chart -n logging | daemonfleet propagate -f - -n logging --cluster-selector env=prod --adopt

  # Try every later change on the canary clusters for half an hour first
  daemonfleet propagate -f kube-flannel.yml --all-clusters --canary env=canary --soak 30m

  # Propagate a DaemonSet that is on the host
  daemonfleet propagate fluent-bit -n logging --clusters eu-1,us-2`,
		Args:              c.request.Args,
		ValidArgsFunction: cli.FirstArg(env.CompleteDaemonSets),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("run-on-host") {
				c.request.RunOnHost = &runOnHost
			}
			return c.run(cmd.Context())
		},
	}
	c.request.AddFlags(cmd, env)
	c.output.AddFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&runOnHost, "run-on-host", false, "also run the DaemonSet on the host's nodes; one that is there keeps its setting unless this is given")
	flags.BoolVar(&c.request.TakeOver, "take-over", false, "replace objects on the host that did not come from this command")
	flags.BoolVar(&c.dryRun, "dry-run", false, "check everything with the host and write nothing; with -o, print the objects")
	flags.BoolVar(&c.wait, "wait", false, "wait until every placed cluster runs it, and fail if one cannot")
	flags.DurationVar(&c.timeout, "timeout", 0, "give up --wait after this long (default no limit)")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return cmd
}

func (c *command) run(ctx context.Context) error {
	switch {
	case c.output.Structured() && !c.dryRun:
		return errors.New("-o needs --dry-run")
	case c.timeout != 0 && !c.wait:
		return errors.New("--timeout needs --wait")
	case c.request.TakeOver && !c.request.HasFiles():
		return errors.New("--take-over needs -f; to take over what members have, use --adopt")
	}
	host, err := c.env.Client()
	if err != nil {
		return err
	}
	plan, err := hostplan.Build(ctx, c.env, host, &c.request)
	if err != nil {
		return fmt.Errorf("%w\nNothing was applied", err)
	}
	if c.output.Structured() {
		err = c.printObjects(plan)
	} else {
		err = c.apply(ctx, host, plan)
	}
	if err != nil {
		return err
	}
	c.report(plan)
	if c.wait {
		return c.await(ctx, host, plan)
	}
	return nil
}

func (c *command) apply(ctx context.Context, host *kube.Client, plan *hostplan.Plan) error {
	for _, step := range plan.Steps {
		if c.dryRun {
			c.env.Printf("%s %s (dry run)", step, step.Action)
			continue
		}
		if err := step.Write(ctx, host, func(text string) { c.env.Progressf("Warning: %s: %s", step, cli.Line(text)) }); err != nil {
			return err
		}
		c.env.Printf("%s %s", step, step.Action)
	}
	return nil
}

// await gives all agents one deadline, and goes on after a failure so that each is reported.
func (c *command) await(ctx context.Context, host *kube.Client, plan *hostplan.Plan) error {
	deadline, timeout := time.Now().Add(c.timeout), c.timeout
	var failures []error
	for _, agent := range plan.Agents {
		if err := progress.Wait(ctx, c.env, host, agent.Propagation.Result.Key(), timeout); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", agent.Base, err))
		}
		if timeout > 0 {
			timeout = max(time.Until(deadline).Round(time.Second), time.Second)
		}
	}
	return errors.Join(failures...)
}

func (c *command) report(plan *hostplan.Plan) {
	say := c.env.Printf
	if c.output.Structured() {
		say = c.env.Progressf
	}
	if len(plan.Skipped) > 0 {
		say("\nNot applied, because no DaemonSet here depends on them:")
		for _, d := range plan.Skipped {
			say("  %s", reference(d))
		}
	}
	if i := slices.IndexFunc(plan.Skipped, includable); i >= 0 {
		say("To apply one to the host and send it to the members too, add --include %s", reference(plan.Skipped[i]))
	}
	for _, note := range plan.Notes {
		c.env.Progressf("Note: %s", note)
	}
}

func reference(d manifest.Document) string {
	return cli.Line(d.Kind + "/" + cmp.Or(d.Name, d.GenerateName))
}

func includable(d manifest.Document) bool {
	excluded := []string{kube.Namespaces.Kind, kube.DaemonSets.Kind, kube.Propagations.Kind}
	return d.Name != "" && !slices.Contains(excluded, d.Kind)
}

// printObjects prints a list for kubectl or a Git repository.
func (c *command) printObjects(plan *hostplan.Plan) error {
	list := struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{APIVersion: "v1", Kind: "List"}
	for _, step := range plan.Steps {
		if step.Resource == kube.Secrets {
			c.env.Progressf("Note: %s is left out, so that its values are not printed.", step)
			continue
		}
		fields, err := step.Manifest()
		if err != nil {
			return err
		}
		list.Items = append(list.Items, fields)
	}
	return c.output.Print(c.env.Out, list)
}
