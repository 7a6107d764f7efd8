package syntax

import (
	"encoding"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gopkg.in/yaml.v3"
)

// These stop a file whose aliases multiply or loop without end.
const (
	maxValues   = 1_000_000
	maxDepth    = 64
	maxProblems = 1000
)

// Decode lays the document over the struct that into points to.
//
// A field is set by the key in its `key` tag. A list replaces the one before
// it, unless its key ends in "+", which appends. The tag's options are:
//
//	short  a bare value in place of the whole mapping sets this field
//	merge  the list's items are laid over the items that have the same name
func (d *Document) Decode(into any, problems *Problems) {
	dec := decoder{file: d.name, problems: problems}
	dec.value(d.root, reflect.ValueOf(into).Elem(), "the file")
}

// Field describes one key of a mapping.
type Field struct {
	reflect.StructField
	Key          string
	Short, Merge bool
}

// knownFields saves reading the tags anew for each item of a long list.
var knownFields sync.Map // from reflect.Type to []Field

// Fields lists the keys of a struct type. Callers share the result.
func Fields(t reflect.Type) []Field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]Field)
	}
	var fields []Field
	for f := range t.Fields() {
		if key, option, _ := strings.Cut(f.Tag.Get("key"), ","); key != "" {
			fields = append(fields, Field{f, key, option == "short", option == "merge"})
		}
	}
	knownFields.Store(t, slices.Clip(fields))
	return slices.Clip(fields)
}

type decoder struct {
	file     string
	problems *Problems
	values   int
	depth    int
}

func (d *decoder) fail(n *yaml.Node, format string, args ...any) {
	d.problems.Add(Pos{d.file, n.Line}, format, args...)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// value decodes n into v and reports whether it had no mistake.
func (d *decoder) value(n *yaml.Node, v reflect.Value, key string) bool {
	if d.values > maxValues {
		return false
	}
	d.depth++
	defer func() { d.depth-- }()
	d.values++
	if d.values > maxValues || d.depth > maxDepth || len(*d.problems) > maxProblems {
		d.fail(n, "stopped here: over %d values, %d mistakes, or nested %d deep; remove aliases that repeat each other", maxValues, maxProblems, maxDepth)
		d.values = maxValues + 1
		return false
	}
	n = resolve(n)
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	isMapping := v.Kind() == reflect.Struct && len(Fields(v.Type())) > 0
	if isMapping {
		// Even a value that is refused has a place, for later checks to name.
		originsOf(v)[""] = Pos{d.file, n.Line}
	}
	before := len(*d.problems)
	switch {
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		d.fail(n, "%s: a value that starts with ! needs quotes", key)
	case isNull(n):
		d.fail(n, "%s has an empty value; fill it in or remove it", key)
	case isMapping:
		d.mapping(n, v, key)
	case n.Kind != yaml.ScalarNode:
		d.fail(n, "%s takes a plain value here; put it in quotes if it holds a colon or brackets", key)
	default:
		if err := scalar(strings.TrimSpace(n.Value), v); err != nil {
			d.fail(n, "%s: %v", key, err)
		}
	}
	return len(*d.problems) == before
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, name string) {
	fields, origins := Fields(v.Type()), originsOf(v)
	if n.Kind != yaml.MappingNode {
		// Without its space, YAML takes "key:value" or "-item" for a bare value.
		runsOn := func(f Field) bool { return strings.HasPrefix(n.Value, f.Key+":") }
		if n.Style == 0 && (slices.ContainsFunc(fields, runsOn) || strings.HasPrefix(n.Value, "-\u00a0")) {
			d.fail(n, "%s: %.60q needs an ordinary space after its colon or dash, or quotes if it is one value", name, n.Value)
		} else if i := slices.IndexFunc(fields, func(f Field) bool { return f.Short }); i >= 0 {
			d.value(n, v.FieldByIndex(fields[i].Index), name)
		} else {
			d.fail(n, "%s must hold \"key: value\" lines, such as \"%s: ...\"", name, fields[0].Key)
		}
		return
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		keyNode, value := pair[0], resolve(pair[1])
		written := strings.ToLower(strings.TrimSpace(keyNode.Value))
		key, appends := strings.CutSuffix(written, "+")
		i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key })
		switch {
		case i < 0:
			var keys []string
			for _, f := range fields {
				keys = append(keys, f.Key)
			}
			d.fail(keyNode, "unknown key %q; %s", keyNode.Value, Suggest(key, keys))
			continue
		case seen[written] > 0:
			d.fail(keyNode, "%s is already set on line %d; keep one of them", written, seen[written])
			continue
		case fields[i].Type.Kind() == reflect.Slice:
			d.list(value, v.FieldByIndex(fields[i].Index), fields[i], appends)
		case appends:
			d.fail(keyNode, "%s is not a list, so nothing can be added to it; remove the +", key)
		case isNull(value) && fields[i].Type.Kind() == reflect.Struct && len(Fields(fields[i].Type)) > 0:
			// A section whose keys are all commented out changes nothing.
		default:
			d.value(value, v.FieldByIndex(fields[i].Index), key)
		}
		seen[written] = keyNode.Line
		origins[key] = Pos{d.file, keyNode.Line}
	}
}

// originsOf returns the struct's Origins, or a map to throw away if it has none.
func originsOf(v reflect.Value) Origins {
	field := v.FieldByName("Origins")
	if !field.IsValid() {
		return Origins{}
	}
	if field.IsNil() {
		field.Set(reflect.ValueOf(Origins{}))
	}
	return field.Interface().(Origins)
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, f Field, appends bool) {
	keeps := appends || f.Merge
	if isNull(n) {
		if v.Len() > 0 && !keeps {
			d.fail(n, "%s has no items; write \"%[1]s: []\" to empty it, or remove the key to keep it", f.Key)
		}
		return
	}
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	if !keeps {
		v.SetZero()
	}
	named := map[string]int{}
	for _, item := range items {
		if name := strings.ToLower(textOf(resolve(item), "name")); f.Merge && name != "" {
			if named[name] > 0 {
				d.fail(item, "%s already has %q on line %d; keep one of them", f.Key, name, named[name])
			}
			named[name] = item.Line
			if old, ok := itemNamed(v, name); ok {
				d.value(item, old, f.Key)
				continue
			}
		}
		// A faulty mapping is kept, so that its other keys are checked too.
		elem := reflect.New(v.Type().Elem()).Elem()
		if d.value(item, elem, f.Key) || f.Merge {
			v.Set(reflect.Append(v, elem))
		}
	}
}

func itemNamed(list reflect.Value, name string) (reflect.Value, bool) {
	for _, item := range list.Seq2() {
		if !item.IsNil() && strings.EqualFold(item.Elem().FieldByName("Name").String(), name) {
			return item, true
		}
	}
	return reflect.Value{}, false
}

func scalar(s string, v reflect.Value) (err error) {
	switch p := v.Addr().Interface().(type) {
	case *string:
		*p = s
	case *bool:
		*p, err = parseBool(s)
	case *int:
		*p, err = strconv.Atoi(s)
		if err != nil {
			err = fmt.Errorf("%q is not a whole number", s)
		}
	case *time.Duration:
		*p, err = ParseDuration(s)
	case *time.Time:
		*p, err = ParseTime(s)
	case *netip.Addr:
		*p, err = ParseAddr(s)
	case *netip.Prefix:
		*p, err = ParsePrefix(s)
	case Enum:
		var i int
		i, err = ParseEnum(s, p.Names())
		v.SetUint(uint64(i))
	default:
		err = p.(encoding.TextUnmarshaler).UnmarshalText([]byte(s))
	}
	return err
}
