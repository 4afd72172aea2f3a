"""Compares the verdict on a signed commit with that of `git verify-commit`."""

import os
import tempfile

import pytest

from landscaper.api.kinds.source import Source
from landscaper.base.errors import BadInput
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher
from tests.remotes import needs
from tests.tenant import run

IDENTITY = "-c", "user.name=test", "-c", "user.email=a@example.com"


async def git(repository, settings, *arguments):
    flags = (flag for setting in settings for flag in ("-c", setting))
    environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "GIT_COMMITTER_DATE": "2020-06-01T12:00:00Z"}
    return await run("git", *IDENTITY, *flags, *arguments, cwd=repository.folder, env=environment)


async def verdicts(repository, settings, keys):
    """Returns whether git trusts the commit, and why Landscaper does not."""
    by_git = (await git(repository, settings, "verify-commit", "HEAD")).status == 0
    spec = {"git": {"url": str(repository.folder)}, "verify": {"secretRef": {"name": "keys"}}}
    source = Source.model_validate({"metadata": {"name": "signed"}, "spec": spec})

    class FetcherWithKeys(Fetcher):
        async def secret(self, namespace, name):
            return {"keys": keys.encode()}

    ours = FetcherWithKeys(None, AccessPolicy(local_paths=True))
    try:
        await ours.verify(source, (await ours.latest(source))[0])
    except BadInput as error:
        return by_git, str(error)
    return by_git, ""


@pytest.fixture
async def gnupg_home():
    # The path of gpg's socket must be short.
    with tempfile.TemporaryDirectory() as home:
        yield home
        await run("gpgconf", "--homedir", home, "--kill", "all")


async def test_an_openpgp_key_counts_until_it_expires_or_is_revoked(repository, tmp_path, gnupg_home):
    def gpg(name, *flags):
        command = f"{needs('gpg')} --homedir {gnupg_home} --batch --passphrase= {' '.join(flags)}"
        (program := tmp_path / name).write_text(f'#!/bin/sh\nexec {command} "$@"')
        program.chmod(0o700)
        return program

    async def exported():
        return (await run(today, "--armor", "--export")).out

    today, then = gpg("today"), gpg("then", "--faked-system-time=20200601T120000!")
    await run(then, "--quick-generate-key", "a@example.com", "ed25519", "sign", "1y")
    await git(repository, [f"gpg.program={then}"], "commit", "-Sa@example.com", "--allow-empty", "-m.")
    settings, expired = [f"gpg.program={today}"], await exported()
    by_git, problem = await verdicts(repository, settings, expired)
    assert (by_git, "key that has expired" in problem) == (False, True)

    listed = (await run(today, "--with-colons", "--list-keys")).out
    fingerprint = next(line.split(":")[9] for line in listed.splitlines() if line.startswith("fpr"))
    await run(today, "--quick-set-expire", fingerprint, "never")
    renewed = await exported()
    assert await verdicts(repository, settings, expired + renewed) == (True, "")

    stored = (await run("cat", f"{gnupg_home}/openpgp-revocs.d/{fingerprint}.rev")).out
    certificate = stored.replace(":-----BEGIN", "-----BEGIN")
    await run(today, "--import", stdin=certificate.encode())
    for keys in (await exported(), renewed + await exported(), renewed + certificate):
        by_git, problem = await verdicts(repository, settings, keys)
        assert (by_git, "revoked" in problem or "revocation" in problem) == (False, True)


async def test_an_ssh_key_counts_within_the_limits_of_its_line(repository, tmp_path):
    await run(needs("ssh-keygen"), "-q", "-N", "", "-t", "ed25519", "-f", tmp_path / "key")
    signers = tmp_path / "signers"
    settings = ["gpg.format=ssh", f"user.signingkey={tmp_path}/key", f"gpg.ssh.allowedSignersFile={signers}"]
    await git(repository, settings, "commit", "-S", "--allow-empty", "-m.")
    for start, is_trusted in {
        "a@example.com": True,
        "# a@example.com": False,
        'a@example.com valid-before="20200101"': False,
        'a@example.com valid-after="20200101",valid-before="20210101"': True,
        'a@example.com valid-after="20210101"': False,
        'a@example.com namespaces="file"': False,
        'a@example.com namespaces="file,git"': True,
        "a@example.com cert-authority": False,
    }.items():
        signers.write_text(f"{start} {(tmp_path / 'key.pub').read_text()}")
        by_git, problem = await verdicts(repository, settings, signers.read_text())
        assert (by_git, not problem) == (is_trusted, is_trusted), start
