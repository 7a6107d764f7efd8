# spoofwall: save this in the directory of Traefik's file provider.
http:
  middlewares:
    spoofwall:
      plugin:
        spoofwall:
          gate: '{{.Gate}}'
          patience: {{.Patience.Milliseconds}}ms
          # The gate is asked only about a User-Agent that this matches in lower case,
          claims: '{{.Pattern}}'
          # or an address that has a file here.
          bans: '{{.BanFiles}}'
