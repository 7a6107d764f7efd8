# Mistral. It supports only lists.
# Risk of "ban": the lists hold a handful of addresses, so any move outdates them.
operator: mistral
title: Mistral AI
on_impostor: observe
classes:
  - name: index
    lists: [https://mistral.ai/mistralai-index-ips.json]
    robots: [{name: MistralAI-Index, purpose: search index, indexes: true}]
  - name: user
    shared: true
    lists: [https://mistral.ai/mistralai-user-ips.json]
    robots: [{name: MistralAI-User, purpose: fetches for a person}]
