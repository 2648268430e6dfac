// The compatibility check adds this file to cmd/daemonfleet through a build overlay.
// The program then prints its commands and flags, since its help hides most flags' types.

package main

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/cli"
	"daemonfleet.io/daemonfleet/internal/logging"
)

func init() {
	root := newRoot(cli.NewEnv(os.Stdin, os.Stdout, os.Stderr))
	logging.Setup(root.PersistentFlags())
	if err := json.NewEncoder(os.Stdout).Encode(describeCommand(root)); err != nil {
		panic(err)
	}
	os.Exit(0)
}

func describeCommand(cmd *cobra.Command) map[string]any {
	var flags, commands []map[string]any
	describeFlag := func(flag *pflag.Flag) {
		flags = append(flags, map[string]any{
			"name": flag.Name, "shorthand": flag.Shorthand, "type": flag.Value.Type(),
			"default": flag.DefValue, "implied": flag.NoOptDefVal,
			"required": slices.Contains(flag.Annotations[cobra.BashCompOneRequiredFlag], "true"),
		})
	}
	cmd.InitDefaultHelpFlag()
	cmd.LocalFlags().VisitAll(describeFlag)
	cmd.InheritedFlags().VisitAll(describeFlag)
	for _, child := range cmd.Commands() {
		commands = append(commands, describeCommand(child))
	}
	return map[string]any{"names": append([]string{cmd.Name()}, cmd.Aliases...), "flags": flags, "commands": commands}
}
