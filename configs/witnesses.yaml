# Witnesses are names that certainly exist. A resolver's "no" counts only in a zone
# where it says "yes" to one of them, or to a rule's canary.
# They are only ever asked about. No packet is sent to them.

# Public resolvers, whose reverse names have stood for years.
addresses:
  - 8.8.8.8
  - 1.1.1.1
  - "2001:4860:4860::8888"
  - "2606:4700:4700::1111"

# Tried in each domain of a rule's hosts. "@" is the domain itself.
hosts: ["@", www]

# Googlebot's addresses, too many for a cache to hold by chance. They serve with a
# resolver that cannot pass on a question of an unknown type.
pool: [66.249.64.0/23, 66.249.66.0/24, 66.249.68.0/22, 66.249.72.0/22]
