# Google's crawlers and fetchers.
# https://developers.google.com/crawling/docs/crawlers-fetchers/verify-google-requests
#
# To change a key, set it in /etc/spoofwall/rules/google.yaml. The rest stays as here.
operator: google
title: Google
on_impostor: ban          # or: observe
requests: 1               # requests within the window before a ban
window: 10m
ban_times: [15m, 4h, 2d]  # the first ban, the second, and all later ones

# Never banned, even with no DNS and no downloads. They prove nothing.
# Google has held these for many years, and rents out none of them.
networks:
  - 64.233.160.0/19
  - 66.102.0.0/20
  - 66.249.64.0/19
  - 72.14.192.0/18
  - 74.125.0.0/16
  - 108.177.0.0/17
  - 142.250.0.0/15
  - 172.253.0.0/16
  - 192.178.0.0/15
  - 209.85.128.0/17
  - 2001:4860::/32
network_lists:
  # All of Google's space would shelter every rented Cloud machine.
  - list: https://www.gstatic.com/ipranges/goog.json
    minus: [https://www.gstatic.com/ipranges/cloud.json]

# A resolver's "no" counts only while it verifies one of these.
canaries: [66.249.66.1, 66.249.68.32]
# Each domain and its "www" test the resolver too. This domain may have neither.
witnesses: [lh3.googleusercontent.com]

# Google lists all of its space, so a reverse zone that never answers is no escape.
failing_reverse_is_impostor: true

# Not "Google*", which is also in people's apps and in programs that anyone runs.
any_robot: [Googlebot*, GoogleOther*, AdsBot-Google*, Mediapartners-Google*, Storebot-Google*]

# A feed reader that ends its own name with "Googlebot".
borrowers: [gwene.org]
# Anyone's rented machine has such a name, and it resolves back.
except_hosts: ["*.bc.googleusercontent.com"]

classes:
  - name: common
    hosts: ["*.googlebot.com"]
    lists: [https://developers.google.com/static/crawling/ipranges/common-crawlers.json]
    robots:
      - {name: Googlebot, purpose: search index, indexes: true, robots_txt: obeys}
      - {name: Googlebot-Image, purpose: image search, robots_txt: obeys}
      - {name: Googlebot-Video, purpose: video search, robots_txt: obeys}
      - {name: Googlebot-News, purpose: a robots.txt name that Google never sends}
      - {name: Googlebot-Mobile, purpose: retired}
      - {name: Storebot-Google, purpose: shopping, robots_txt: obeys}
      - {name: Google-InspectionTool, purpose: Search Console tests, robots_txt: obeys}
      - {name: GoogleOther, purpose: research and other products, robots_txt: obeys}
      - {name: GoogleOther-Image, purpose: images for other products, robots_txt: obeys}
      - {name: GoogleOther-Video, purpose: videos for other products, robots_txt: obeys}
      - {name: Google-CloudVertexBot, purpose: crawls ordered for Vertex AI, robots_txt: obeys}

  - name: special
    hosts: ["rate-limited-proxy-*.google.com"]
    lists: [https://developers.google.com/static/crawling/ipranges/special-crawlers.json]
    accepts: [common]  # AdSense robots also come from googlebot.com
    robots:
      - {name: AdsBot-Google, purpose: ad quality checks, robots_txt: named}
      - {name: AdsBot-Google-Mobile, purpose: mobile ad quality checks, robots_txt: named}
      - {name: Mediapartners-Google, purpose: AdSense, robots_txt: named}
      - {name: APIs-Google, purpose: push notifications, robots_txt: named}
      - {name: Google-Safety, purpose: abuse and malware checks, robots_txt: ignores}
      - {name: AdsBot-Google-Mobile-Apps, purpose: retired}
      - {name: DuplexWeb-Google, purpose: retired}
      - {name: googleweblight, purpose: retired}
      - {name: Google Favicon, purpose: retired}

  # Fetches that a person asks for. Anyone can trigger them, so these hosts prove no crawler.
  - name: fetcher
    shared: true
    hosts: ["google-proxy-*.google.com"]
    lists: [https://developers.google.com/static/crawling/ipranges/user-triggered-fetchers-google.json]
    accepts: [common, special]
    robots:
      - {name: FeedFetcher-Google, purpose: RSS and Atom feeds, robots_txt: ignores}
      - {name: GoogleProducer, purpose: Publisher Center feeds, robots_txt: ignores}
      - {name: Google-Read-Aloud, purpose: reads pages aloud, robots_txt: ignores}
      - {name: Google-Site-Verification, purpose: ownership checks, robots_txt: ignores}
      - {name: Google-CWS, purpose: Chrome Web Store, robots_txt: ignores}
      - {name: Google-Pinpoint, purpose: Pinpoint sources, robots_txt: ignores}
      - {name: Google-GeminiNotebook, purpose: notebook sources, robots_txt: ignores}
      - {name: Google-NotebookLM, purpose: retired}
      - {name: google-speakr, purpose: retired}

  # The Messages app appears to make link previews on the reader's own phone.
  - name: device
    accepts: [fetcher, common, special]
    observe_only: true
    robots:
      - {name: GoogleMessages, purpose: link previews, robots_txt: ignores}

  # App Engine and Apps Script customers share these hosts: never banned, never a crawler.
  - name: customer-fetcher
    shared: true
    hosts: ["*.gae.googleusercontent.com"]
    lists: [https://developers.google.com/static/crawling/ipranges/user-triggered-fetchers.json]

  - name: agent
    shared: true
    hosts: ["google-proxy-*.google.com"]
    lists: [https://developers.google.com/static/crawling/ipranges/user-triggered-agents.json]
    accepts: [common, special]
    robots:
      - {name: Google-Agent, purpose: browses for a person, robots_txt: ignores}

  # Google's other machines are never banned either.
  - name: other
    shared: true
    hosts: ["*.google.com"]

examples:
  match:
    - Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)
    - Googlebot
    - Googlebot-Something/1.0
    - AdsBot-Google (+http://www.google.com/adsbot.html)
  no_match:
    - ExampleReader/1.0 (like FeedFetcher-Google)
    - ExampleAudit/1.0 Googlebot-compatible
