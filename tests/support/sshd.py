"""A real sshd on loopback, with throwaway keys."""

import getpass
import json
import os
import shutil
import subprocess

import psutil

from tests.support.home import USAGETOP, Home, eventually, free_port, is_listening

SSHD = shutil.which("sshd", path=os.defpath + ":/usr/sbin")


class Hosts:
    """One sshd. Each host has a key of its own, which leads to its home."""

    def __init__(self, folder, spawn, sockets):
        folder.mkdir()
        self.folder, self.sockets = folder, sockets
        self.port = port = free_port()
        self.homes = {name: Home(folder / name) for name in ("build1", "build2")}
        keys = {name: self._key(name) for name in ("server", *self.homes)}
        (folder / "known").write_text(f"[127.0.0.1]:{port} {keys['server']}")
        authorized = (f'environment="HOME={each.path}" {keys[name]}' for name, each in self.homes.items())
        (folder / "authorized").write_text("".join(authorized))
        (folder / "banner").write_text("Authorised use only.\n")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/server.key\nAuthorizedKeysFile {folder}/authorized\n"
            f"StrictModes no\nPermitUserEnvironment HOME\nPermitUserRC no\nPidFile none\nBanner {folder}/banner\n"
        )
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nUserKnownHostsFile {folder}/known\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nIdentityFile {folder}/%n.key\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.server = spawn([SSHD, "-D", "-e", "-f", folder / "sshd_config"], stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(port))
        self.ssh = ["ssh", "-F", f"{folder}/ssh_config"]
        command = f"printf 'Welcome!'; exec {USAGETOP}"
        self.settings = f"hosts = {list(self.homes)}\nssh_command = {self.ssh}\nremote_command = {json.dumps(command)}"

    def _key(self, name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / f"{name}.key"], check=True)
        return (self.folder / f"{name}.key.pub").read_text()

    def add_config(self, lines):
        with (self.folder / "ssh_config").open("a") as file:
            file.write(lines + "\n")

    def connections(self):
        return psutil.Process(self.server.pid).children(recursive=True)
