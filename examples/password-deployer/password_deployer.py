"""Makes a password, and keeps it until `rotation` or `length` changes."""

import secrets

from pydantic import Field

from landscaper.sdk import Config, Deployer, Exports, Job


class PasswordConfig(Config):
    length: int = Field(24, ge=8, le=256)
    rotation: int = 0


class PasswordDeployer(Deployer[PasswordConfig]):
    type = "example.com/password"
    version = "1.0.0"

    async def apply(self, job: Job[PasswordConfig]) -> Exports:
        length, wanted = job.config.length, job.config.model_dump()
        stored = await job.state.load()
        if not stored or stored["for"] != wanted:
            stored = {"for": wanted, "password": secrets.token_urlsafe(length)[:length]}
            await job.state.save(stored)
        job.mark_sensitive("password")
        return {"password": stored["password"], "length": length}

    async def delete(self, job: Job[PasswordConfig]) -> None:
        """The SDK removes the state, and there is nothing else."""
