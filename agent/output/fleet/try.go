package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// trial is a command that a member uses, on the real key, in a form that changes nothing.
type trial struct {
	command string
	args    redis.Args
	// invalid marks a command that is harmless only because an argument is wrong.
	// Redis looks at arguments last: after the ACL, the slot, its memory and its role.
	invalid bool
}

func trials(k keys, name string) []trial {
	return []trial{
		{command: "PING"},
		{command: "TIME"},
		{command: "XREAD", args: redis.Args{"COUNT", 1, "BLOCK", 1, "STREAMS", k.stream, "$"}},
		{command: "XADD", args: redis.Args{k.stream, "MAXLEN", "~", MaxEntries, "0-0", "origin", name}, invalid: true},
		{command: "XTRIM", args: redis.Args{k.stream, "MINID", 0}},
		{command: "XGROUP", args: redis.Args{"CREATE", k.stream, name, "no-id", "MKSTREAM"}, invalid: true},
		{command: "SET", args: redis.Args{k.name, "", "PX", 0, "GET"}, invalid: true},
		{command: "ZREVRANGE", args: redis.Args{k.maxBan, 0, 0, "WITHSCORES"}},
		{command: "ZADD", args: redis.Args{k.maxBan, "XX", "INCR", 0, name}},
	}
}

// run returns why Redis would not let a member use the command.
func (t trial) run(conn redis.Conn) error {
	_, err := conn.Do(t.command, t.args...)
	answer, _ := errors.AsType[redis.Error](err)
	if t.invalid && strings.HasPrefix(string(answer), "ERR ") && !strings.HasPrefix(string(answer), "ERR unknown") {
		return nil
	}
	return err
}

// Try connects as a member would and tries each of its commands. It changes
// nothing in Redis, so a running fleet does not notice.
func Try(ctx context.Context, settings Settings) error {
	server, err := newServer(settings)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l, err := server.connect(ctx, settings.Stream, settings.Name)
	if err != nil {
		return errors.New(describe(err))
	}
	var refused []string
	var first error
	for _, t := range trials(l.keys, settings.Name) {
		err := t.run(l.conn)
		if l.conn.Err() != nil {
			return errors.New(describe(l.conn.Err()))
		}
		if err != nil {
			refused, first = append(refused, t.command), cmp.Or(first, err)
		}
	}
	if first != nil {
		return fmt.Errorf("the server refuses %s: %s", strings.Join(refused, ", "), describe(first))
	}
	return nil
}
