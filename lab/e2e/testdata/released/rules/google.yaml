operator: google
network_lists: [{list: "http://127.0.0.1:34203/goog", minus: ["http://127.0.0.1:34203/cloud"]}]
classes:
  - {name: common, lists: ["http://127.0.0.1:34203/common"]}
  - {name: special, lists: ["http://127.0.0.1:34203/special"]}
  - {name: fetcher, lists: ["http://127.0.0.1:34203/fetcher"]}
  - {name: customer-fetcher, lists: ["http://127.0.0.1:34203/customer-fetcher"]}
  - {name: agent, lists: ["http://127.0.0.1:34203/agent"]}

