#!/bin/sh
# Prints the image's name as REPOSITORY:TAG.
#
#   IMAGE  the name; default fedsync. Without a tag, it gets the version
set -eu

version=$("$(dirname "$0")/version.sh")
image=${IMAGE:-fedsync}
case ${image##*/} in
*:*) ;;
*) image=$image:$version ;;
esac

# The name is written into YAML, and a digest is known only after the push.
word='[a-z0-9]+([._-]+[a-z0-9]+)*'
if [ "$(expr "$image" : '[[:graph:]]*$')" = 0 ] ||
    ! printf '%s\n' "$image" | LC_ALL=C grep -Eqx "($word:[0-9]+/)?$word(/$word)*:[[:alnum:]_][[:alnum:]_.-]{0,127}"; then
    echo "image-name.sh: \"$IMAGE\" is not a repository in lower case with an optional tag," \
        "such as registry.example.com/fedsync:$version" >&2
    exit 1
fi
echo "$image"
