"""Three hosts as network namespaces, with a cable between each two and none to the outside."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import combinations, permutations

HOSTS = (1, 2, 3)


def address_of(host):
    return f"192.0.2.{host}"


def why_not_possible():
    if not shutil.which("ip"):
        return "network namespaces need the `ip` command of iproute2"
    if os.geteuid():
        return "network namespaces need root"
    name = _new_name()
    if refusal := subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True).stderr:
        return f"this system gives no network namespace: {refusal.strip()}"
    _ip("netns", "delete", name)
    return None


class Network:
    """Entering it makes the hosts. Another process can use them by the same `name`."""

    def __init__(self, name=None):
        self.name = name or _new_name()

    def __enter__(self):
        with ExitStack() as stack:
            for host in HOSTS:
                _ip("netns", "add", self._namespace(host))
                stack.callback(_ip, "netns", "delete", self._namespace(host))
                self._configure(host, "link set lo up")
            for one, other in combinations(HOSTS, 2):
                far_end = f"to{one} address {_card(other)} netns {self._namespace(other)}"
                self._configure(one, f"link add to{other} address {_card(one)} type veth peer name {far_end}")
            for host, peer in permutations(HOSTS, 2):
                self._configure(host, f"address add {address_of(host)} peer {address_of(peer)} dev to{peer}")
                self._configure(host, f"link set to{peer} up")
                self._address_frames(host, peer, _card(peer))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def on(self, host, command):
        return ["ip", "netns", "exec", self._namespace(host), *command]

    @contextmanager
    def cut(self, *links, one_way=False):
        """Packets vanish without a word, since they go to a card that nobody has."""
        ways = [*links, *([] if one_way else [link[::-1] for link in links])]
        for host, peer in ways:
            self._address_frames(host, peer, _card(0))
        try:
            yield
        finally:
            for host, peer in ways:
                self._address_frames(host, peer, _card(peer))

    def _address_frames(self, host, peer, card):
        self._configure(
            host, f"neighbour replace {address_of(peer)} lladdr {card} dev to{peer} nud permanent"
        )

    def _configure(self, host, command):
        _ip("-netns", self._namespace(host), *command.split())

    def _namespace(self, host):
        return f"{self.name}-{host}"


def _new_name():
    return f"stream-app-{secrets.token_hex(4)}"


def _card(host):
    return f"02:00:00:00:00:{host:02x}"


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
