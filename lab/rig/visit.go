package rig

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"

	"spoofwall/lab"
)

// Get requests the front page of the site's server from an address, and returns the status.
func Get(site *lab.Site, from netip.Addr, userAgent string) (status int, err error) {
	req, err := http.NewRequest(http.MethodGet, "http://"+netip.AddrPortFrom(site.Server.AddrFor(from), 80).String(), nil)
	if err != nil {
		return 0, err
	}
	req.Close = true
	req.Header.Set("User-Agent", userAgent)
	resp, err := site.Client.HTTPClient(from).Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// Visit is Get for a client that must be served.
func Visit(site *lab.Site, from netip.Addr, userAgent string) error {
	status, err := Get(site, from, userAgent)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("%s was answered with %d", from, status)
	}
	return err
}
