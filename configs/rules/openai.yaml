# OpenAI. It supports only lists.
# Risk of "ban": a new address is an impostor until the next download. ChatGPT-User's
# list turns over within months, so that class only observes.
operator: openai
title: OpenAI
on_impostor: observe
classes:
  - name: gptbot
    lists: [https://openai.com/gptbot.json]
    robots: [{name: GPTBot, purpose: model training}]
  - name: searchbot
    lists: [https://openai.com/searchbot.json]
    robots: [{name: OAI-SearchBot, purpose: search index, indexes: true}]
  - name: adsbot
    lists: [https://openai.com/adsbot.json]
    robots: [{name: OAI-AdsBot, purpose: checks ad landing pages}]
  - name: user
    shared: true
    observe_only: true
    lists: [https://openai.com/chatgpt-user.json]
    robots: [{name: ChatGPT-User, purpose: fetches for a person}]
examples:
  no_match: ["ChatGPT/1.2026.1 (iOS 26.1; iPhone17,1)"]
