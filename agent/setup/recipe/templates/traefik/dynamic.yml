# spoofwall: save this in the directory of Traefik's file provider.
http:
  middlewares:
    spoofwall:
      plugin:
        spoofwall:
          gate: '{{.Gate}}'
          patience: {{.Patience.Milliseconds}}ms
          # The gate is asked only about a User-Agent that holds one of these, in any letter case,
          claims: [{{range $i, $needle := .QuotedNeedles}}{{if $i}}, {{end}}{{$needle}}{{end}}]
{{- if .LooksForBans}}
          # or an address that has a file here.
          bans: '{{.BanFiles}}'
{{- else}}
          # and bans are left to the kernel. If you set ban_files, add: bans: '{{.BanFiles}}'
{{- end}}
