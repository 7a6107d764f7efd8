// Manual writes spoofwall's manual pages and shell completions into the
// directories man and completions, under the one it is given, and the web servers'
// ready files into configs/recipes. It is a program of its own
// so that the Markdown libraries stay out of the product.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"spoofwall/agent/cli"
)

const files = `

# FILES
/etc/spoofwall/spoofwall.yaml
: The configuration. Every key is optional.

/etc/spoofwall/rules/
: Changes to the shipped rules, and rules of your own.

/var/log/spoofwall/bans.jsonl
: The record of every decision.

/var/lib/spoofwall/
: Bans, read offsets and lists.
`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	if err := write(filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")); err != nil {
		log.Fatal(err)
	}
	if err := writeRecipes(filepath.Join(os.Args[1], "configs", "recipes")); err != nil {
		log.Fatal(err)
	}
}

func write(man, completions string) error {
	root := cli.Command()
	toMarkdown(root)
	root.Long += files
	return errors.Join(
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "8", Source: "spoofwall", Manual: "System Administration"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "zsh")),
		root.GenFishCompletionFile(filepath.Join(completions, "fish"), true),
	)
}

// toMarkdown gives the exit codes a section, or they would run into one paragraph.
func toMarkdown(cmd *cobra.Command) {
	if text, codes, ok := strings.Cut(cmd.Long, "Exit codes:\n"); ok {
		cmd.Long = text + "# EXIT STATUS\n```\n" + codes + "\n```"
	}
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}
