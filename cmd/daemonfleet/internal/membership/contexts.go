package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// A member that does not answer must not hold up the contexts after it for long.
const memberTimeout = 15 * time.Second

// candidate is one context of the user's own kubeconfig, and the name it is to have in the fleet.
type candidate struct{ name, context string }

func chooseContext(config *api.Config, wanted string) (string, error) {
	names := slices.Sorted(maps.Keys(config.Contexts))
	wanted = cmp.Or(wanted, config.CurrentContext)
	switch {
	case config.Contexts[wanted] != nil:
		return wanted, nil
	case len(names) == 0:
		return "", errors.New("it has no context")
	case wanted != "":
		return "", fmt.Errorf("it has no context %q, only %s", wanted, strings.Join(names, ", "))
	case len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("choose one of its contexts with --member-context: %s", strings.Join(names, ", "))
}

var notInNames = regexp.MustCompile(`[^a-z0-9.-]+`)

// allContexts names each context after itself, with a dash for what a name cannot hold: EKS and GKE use ":" and "_".
func allContexts(config *api.Config) ([]candidate, error) {
	var candidates []candidate
	taken := map[string]string{}
	for _, context := range slices.Sorted(maps.Keys(config.Contexts)) {
		name := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(context), "-"), "-.")
		if other, ok := taken[name]; ok {
			return nil, fmt.Errorf("the contexts %q and %q would both be named %q: join them one by one", other, context, name)
		}
		taken[name] = context
		candidates = append(candidates, candidate{name, context})
	}
	if len(candidates) == 0 {
		return nil, errors.New("it has no context")
	}
	return candidates, nil
}

func checkName(name string) error {
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return fmt.Errorf("not a valid cluster name: %s", strings.Join(problems, "; "))
	}
	return nil
}

// endpoint is one cluster and one user, referring to no file.
type endpoint struct {
	cluster *api.Cluster
	user    *api.AuthInfo
}

func selfContained(config *api.Config, context string) (endpoint, error) {
	config = config.DeepCopy()
	config.CurrentContext = context
	if err := api.MinifyConfig(config); err != nil {
		return endpoint{}, err
	}
	if err := api.FlattenConfig(config); err != nil {
		return endpoint{}, err
	}
	e := endpoint{config.Clusters[config.Contexts[context].Cluster], config.AuthInfos[config.Contexts[context].AuthInfo]}
	if e.cluster == nil || e.user == nil {
		return endpoint{}, fmt.Errorf("context %q needs both a cluster and a user", context)
	}
	if e.user.TokenFile != "" {
		token, err := os.ReadFile(e.user.TokenFile)
		if err != nil {
			return endpoint{}, err
		}
		e.user.Token, e.user.TokenFile = strings.TrimSpace(string(token)), ""
	}
	return e, nil
}

func (e endpoint) withToken(token string) endpoint {
	return endpoint{e.cluster, &api.AuthInfo{Token: token}}
}

func (e endpoint) config(name string) *api.Config {
	return &api.Config{
		Clusters:       map[string]*api.Cluster{name: e.cluster.DeepCopy()},
		AuthInfos:      map[string]*api.AuthInfo{name: e.user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

// kubeconfig is the text to store. A server other than "" replaces the address.
func (e endpoint) kubeconfig(name, server string) ([]byte, error) {
	config := e.config(name)
	config.Clusters[name].Server = cmp.Or(server, e.cluster.Server)
	return clientcmd.Write(*config)
}

// client trusts the endpoint as kubectl would, plugins included: it comes from the user's own file.
func (e endpoint) client() (*kube.Client, error) {
	config, err := clientcmd.NewDefaultClientConfig(*e.config("member"), nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = memberTimeout
	return kube.NewClient(config)
}
