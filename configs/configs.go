// Package configs holds the shipped configuration and rule files. They are the
// defaults inside the binary, and the commented reference.
package configs

import "embed"

// Files holds spoofwall.yaml, cdns.yaml and rules/*.yaml.
//
//go:embed spoofwall.yaml cdns.yaml rules/*.yaml
var Files embed.FS

// Witnesses is witnesses.yaml, which is no part of the configuration.
//
//go:embed witnesses.yaml
var Witnesses []byte
