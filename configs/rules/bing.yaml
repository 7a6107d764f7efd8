# Microsoft Bing.
# Risk of "ban": Bing's DNS is often unreliable, its list lags behind, and
# Microsoft's own Site Scan sends "bingbot" from addresses that fail both checks.
operator: bing
title: Bing
on_impostor: observe
networks: [13.66.139.0/24, 40.77.167.0/24, 40.77.188.0/22, 52.167.144.0/24, 65.55.210.0/24, 157.55.39.0/24, 199.30.24.0/23, 207.46.13.0/24]
canaries: [207.46.13.218, 52.167.144.84]
classes:
  - name: bingbot
    hosts: ["*.search.msn.com"]
    lists: [https://www.bing.com/toolbox/bingbot.json]
    robots:
      - {name: bingbot, purpose: search index, indexes: true, robots_txt: obeys}
  # These also come from other Microsoft addresses.
  - name: other
    accepts: [bingbot]
    observe_only: true
    robots:
      - {name: adidxbot, purpose: ad quality checks}
      - {name: BingPreview, purpose: page previews}
      - {name: MicrosoftPreview, purpose: link previews}
      - {name: BingVideoPreview, purpose: video previews}
      - msnbot
      - msnbot-media
      - msnbot-NewsBlogs
      - msnbot-UDiscovery
examples:
  match: ["Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"]
  no_match: ["Mozilla/5.0 (Linux; Android 13) BingSapphire/22.0"]
