apiVersion: v1
kind: Secret
metadata:
    name: web-token
stringData:
    token: ENC[AES256_GCM,data:xpLMpEPTiZ5suJOaDmY5AHrAsm6I,iv:x7iUskasEOb3X4KwFHCnZrVUjoWq1ZiBxi1DccELuUY=,tag:nB9ZxKtXbOmxygTImVsquA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBmZ2wvaGlCYkQySSswWk15
            TXczVzNVT0RONXFHOWt4OFVrdHBlR2VoMjJFCncrYmtzWVBjck9qU1RrSTlaa0tZ
            SktyOGJMSGN3K00zaGxxbEZkR3ZLUFkKLS0tIGFibSt4c2hWS0VrZVVmUVc5c0pE
            ZDVDRXA2K0R2b1Q5K1M0eDc3UUhCbFEKMZNeXVGq+GY+qASQ+WHkoYkl7TMc1pT2
            Bvd+CTyodzxg1bB0LxhKqRU0ss8hKXcqLX0U3RL2/FFtbAZq3Xvbzg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1qa60cvzs4pv4ayped0h6s9ldwsvmc83pgnrpscqcek5cjhe8hdyqq8a4ek
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-29T17:46:16Z"
    mac: ENC[AES256_GCM,data:wAbh/bZDb/MBQInfKqs8YowjoBCWJpE9w1MIR5SnGWwviR5KCNV0Ov+nIJqNOBh02wzDCeX2mbt2Dl1cseuL7vTnulqesd46eAVnT1c0JT/0dwZRFFh8xwnJCAn8SFKiq5WBrxx4OUlhC/rDvtjNnY/yajG+0LEogpP1dGqIO6Q=,iv:WOrfd8ztcgcgM1Hehx7HI0NSDOEJaL2BgCFuS5MCoUE=,tag:ex2lbxz9GJOvI5D2AvjQhw==,type:str]
    version: 3.13.1
