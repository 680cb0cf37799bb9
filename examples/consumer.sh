#!/bin/sh
# Print each answer with redis-cli and jq. The arguments go to redis-cli; a password goes in REDISCLI_AUTH.
#   sh examples/consumer.sh -h localhost
redis-cli "$@" --raw psubscribe 'stepmill:events:*' |
    jq --unbuffered -Rc 'fromjson? | objects | select(.event == "RunCompleted") | {job_id, answer: .result.content}'
