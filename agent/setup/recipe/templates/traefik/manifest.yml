# spoofwall: save this as plugins-local/src/spoofwall/.traefik.yml in Traefik's working directory.
displayName: spoofwall
summary: Refuses the clients that pretend to be search crawlers
type: middleware
import: spoofwall
testData: {gate: '{{.Gate}}', patience: 300ms, claims: [bot]}
