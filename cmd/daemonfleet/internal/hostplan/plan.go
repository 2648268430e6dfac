// Package hostplan turns files and flags into writes to the host. Every write
// has passed the host's strict dry run before the first one is made, so bad
// input leaves nothing behind. `propagate` carries a plan out, and `diff` shows
// what it would do to the members.
package hostplan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/cli"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/manifest"
)

// Plan is what a Request means for the host.
type Plan struct {
	// Steps are in the order of writing.
	Steps  []*Step
	Agents []*Agent
	// Skipped are the documents that no agent needs.
	Skipped []manifest.Document
	// Notes say what the user may still have to do.
	Notes []string
}

// Agent is one DaemonSet and its Propagation.
type Agent struct {
	Propagation, Base *Step
}

type planner struct {
	Plan
	*contents
	request *Request
	host    *kube.Client
	// staged holds the step of each document that is used.
	staged   map[*kube.Object]*Step
	failures []error
}

// Build reads the files and makes a dry run of every write. It changes nothing.
func Build(ctx context.Context, env *cli.Env, host *kube.Client, request *Request) (*Plan, error) {
	request.source.Stdin = env.In
	documents, err := request.source.Read()
	if err != nil {
		return nil, err
	}
	p := &planner{request: request, host: host, staged: map[*kube.Object]*Step{}}
	if p.contents, err = locate(documents, request.Name, env.Namespace(), env.NamespaceGiven()); err != nil {
		return nil, fmt.Errorf("%s: %w", request.source, err)
	}
	bases, err := p.bases(ctx)
	if err != nil {
		return nil, err
	}
	for _, base := range bases {
		if err := p.addAgent(ctx, base); err != nil {
			return nil, errors.Join(append(p.failures, err)...)
		}
	}
	if request.HasFiles() && len(p.staged) == 0 {
		return nil, fmt.Errorf("%s: nothing here belongs to DaemonSet %s; %w", request.source, request.Name, p.inventory())
	}
	p.addNamespaces(ctx)
	p.skipRest(ctx)
	p.noteUnregistered(ctx, env.RegistryNamespace())
	if len(p.failures) > 0 {
		return nil, errors.Join(p.failures...)
	}
	if err := p.noteCanary(ctx, env.RegistryNamespace()); err != nil {
		return nil, err
	}
	slices.SortStableFunc(p.Steps, func(a, b *Step) int { return a.rank() - b.rank() })
	return &p.Plan, nil
}

// rank puts roles before their bindings, and a change of placement before a
// change of content, which must not reach a cluster that is being left out.
func (s *Step) rank() int {
	switch {
	case s.Resource == kube.Namespaces:
		return 0
	case s.Resource == kube.Propagations && s.Action == Configured:
		return 1
	case isBinding(s.document.Object):
		return 3
	case s.Resource == kube.DaemonSets:
		return 4
	case s.Resource == kube.Propagations:
		return 5
	}
	return 2
}

func (p *planner) bases(ctx context.Context) ([]*Step, error) {
	name := p.request.Name
	if len(p.daemonSets) == 0 && name == "" {
		return nil, fmt.Errorf("%s: there is no apps/v1 DaemonSet; %w", p.request.source, p.inventory())
	}
	if len(p.daemonSets) == 0 {
		if slices.ContainsFunc(p.documents, func(d manifest.Document) bool { return is(d.Object, kube.DaemonSets) }) {
			return nil, fmt.Errorf("%s: there is no DaemonSet named %s; %w", p.request.source, name, p.inventory())
		}
		base, err := p.hostBase(ctx)
		return []*Step{base}, err
	}
	var bases []*Step
	for _, document := range p.daemonSets {
		bases = append(bases, p.stageBase(ctx, document))
	}
	return bases, nil
}

func (p *planner) addAgent(ctx context.Context, base *Step) error {
	agent := &Agent{Base: base}
	p.Agents = append(p.Agents, agent)
	spec, err := p.stagePropagation(ctx, agent)
	if err != nil {
		return err
	}
	if p.movedFrom != "" && spec.TargetNamespace == "" {
		return base.document.Errorf("its namespace is %s, not %s; leave out -n, or add --target-namespace %[1]s to keep only the base in %[2]s",
			p.movedFrom, p.namespace)
	}
	return p.stageDependencies(ctx, agent, spec)
}

// add makes a dry run of a step, and keeps a failure to report it with the others.
func (p *planner) add(ctx context.Context, step *Step) bool {
	p.Steps = append(p.Steps, step)
	err := step.dryRun(ctx, p.host)
	if _, roleInFile := p.roleOf(step.document.Object); roleInFile && apierrors.IsNotFound(err) {
		// Until the role is written, the host cannot tell that the user holds its rights.
		step.Result = step.document.Object
	} else if err != nil {
		p.failures = append(p.failures, step.failed(err))
	}
	return err == nil
}

func (p *planner) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// Every host serves these in full, so a kind that it lacks in one of them is a typo.
var agentAPIVersions = []string{
	kube.ConfigMaps.APIVersion(), kube.DaemonSets.APIVersion(), kube.Roles.APIVersion(),
	kube.PriorityClasses.APIVersion(),
}

func (p *planner) skipRest(ctx context.Context) {
	for _, d := range p.documents {
		if p.staged[d.Object] != nil {
			continue
		}
		p.Skipped = append(p.Skipped, d)
		if err := p.checkSpelling(ctx, d); err != nil {
			p.failures = append(p.failures, d.Errorf("%w", err))
		}
	}
}

// checkSpelling finds a document that is unused only because its kind, or a
// field by which a binding is found, is misspelt.
func (p *planner) checkSpelling(ctx context.Context, d manifest.Document) error {
	if !slices.Contains(agentAPIVersions, d.APIVersion) {
		return nil
	}
	res, err := p.host.Resolve(ctx, d.APIVersion, d.Kind)
	if meta.IsNoMatchError(err) {
		return err
	}
	if !isBinding(d.Object) {
		return nil
	}
	step := &Step{Resource: res, document: d}
	step.want = func(live *kube.Object) (map[string]any, error) { return merge(d.Object, live, false) }
	if err := step.dryRun(ctx, p.host); apierrors.IsBadRequest(err) {
		return err
	}
	return nil
}
