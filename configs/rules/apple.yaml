# Apple.
# Risk of "ban": low. The list changes often, but all of Apple's own network is protected.
operator: apple
title: Apple
on_impostor: observe
networks: [17.0.0.0/8]
canaries: [17.58.101.179]
classes:
  - name: applebot
    hosts: ["*.applebot.apple.com"]
    lists: [https://search.developer.apple.com/applebot.json]
    robots:
      - {name: Applebot, purpose: search in Siri and Spotlight, indexes: true, robots_txt: obeys}
