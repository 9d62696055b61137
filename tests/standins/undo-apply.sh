#!/bin/sh
# Takes a stand-in Ubuntu back to before its first apply, which is quicker than booting another.
# shellcheck disable=SC2016,SC2046
rm -rf /opt/provision /var/lib/provision /usr/local/lib/provision /srv/hold /srv/held /srv/fault
find /etc -name '*provision*' -prune -exec rm -rf {} +
dpkg --force-all --purge $(dpkg-query -W -f '${Package}\n' | grep -E 'nvidia|^dkms|^linux-headers') dkms
apt-get clean
