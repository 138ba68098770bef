#!/bin/bash
nohup python3 -m http.server --directory /srv/site 8080 >/dev/null 2>&1 &
until (: </dev/tcp/127.0.0.1/8080) 2>/dev/null; do sleep 0.1; done
