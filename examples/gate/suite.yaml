name: shop assistant
target:
  function: agent:answer

criteria: []  # no judge: `expect` decides each case

gate:
  preset: basic
  require:
    - mean(cost_usd) <= 0.01
    - tool_error_rate <= 5%

tests:
  - question: "Where is order #1041?"
    expect: {contains: shipped, tools: [find_order]}
  - question: "Has #1042 left the warehouse?"
    expect: {contains: packed, tools: [find_order]}
  - question: "Did #1043 arrive?"
    expect: {contains: delivered, tools: [find_order]}
  - question: "What happened to order #1044?"
    expect: {contains: cancelled, excludes: refunded}
  - question: "Please refund #1043."
    expect: {contains: refunded, tools: [find_order, refund]}
    tags: [refunds]
  - question: "I want a refund for #1044."
    expect: {contains: refunded, tools: [find_order, refund]}
    tags: [refunds]
  - question: How long do I have to return something?
    expect: {contains: 30 days, tools: []}
