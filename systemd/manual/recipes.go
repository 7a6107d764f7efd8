package main

import (
	"errors"
	"os"
	"path/filepath"

	"spoofwall/agent/config"
	"spoofwall/agent/setup/recipe"
)

// writeRecipes renders them with the shipped rules, whatever this machine's configuration says.
func writeRecipes(dir string) error {
	scratch, err := os.MkdirTemp("", "recipes")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	empty := filepath.Join(scratch, "spoofwall.yaml")
	if err := os.WriteFile(empty, nil, 0o644); err != nil {
		return err
	}
	cfg, err := config.Load(config.Flags{Path: empty, StateDir: scratch})
	if err != nil {
		return err
	}
	values := recipe.For(cfg)
	values.LooksForBans = true // They must do behind a proxy too.
	for _, name := range recipe.Names() {
		text, err := recipe.Render(name, values)
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
