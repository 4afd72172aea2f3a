creation_rules:
- encrypted_regex: ^(data|stringData)$
  age: age1qa60cvzs4pv4ayped0h6s9ldwsvmc83pgnrpscqcek5cjhe8hdyqq8a4ek
