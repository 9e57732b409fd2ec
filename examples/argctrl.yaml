# Arg-CTRL on a topic of your own, without labelled data:
#   lexmill run argctrl --config examples/argctrl.yaml 'data.train=dumps/*' --out runs/mine
topics: [remote work]
queries:
  remote work: '"remote work" OR telecommut* OR "work from home"'
synonyms:
  remote work: [telecommuting, home office, commute]
documents:
  min_arguments: 5
  quota: 2000
