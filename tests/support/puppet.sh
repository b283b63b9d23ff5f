# A runner that does nothing but what its test orders. It leaves what it was given where the test can see it.
me="$1/$TOWER_RUN"
mkdir "$me.new" && cat >"$me.new/stdin" && env -0 >"$me.new/env" && mkfifo "$me.new/orders" || exit 99
exec 3<>"$me.new/orders"
mv "$me.new" "$me"
while read -r order <&3; do
    . "$me/$order"
done
