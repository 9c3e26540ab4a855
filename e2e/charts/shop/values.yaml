image: shop:1
replicas: 1
zone: none
group: shop.example.com
# Made by chance if empty.
password: ""
hooks: false
cache:
  enabled: true
