package banlog

import "spoofwall/agent/policy"

func init() {
	meanings[policy.UnlistedProxy] = Meaning{"the address seems to be a proxy that nobody listed", `if it is your proxy, add it to trusted_proxies; "spoofwall ban" still works`}
}
