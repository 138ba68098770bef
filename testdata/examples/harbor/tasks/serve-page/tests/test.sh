#!/bin/bash
# A page that is written only now shows that the server reads that folder.
echo $$ >/srv/site/fresh.txt
exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /fresh.txt HTTP/1.0\r\n\r\n' >&3
if [[ $(tail -n 1 <&3) == "$$" ]]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
