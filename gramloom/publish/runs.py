"""One run's folder: `dataset`, `model`, their records, and `run.json`, which marks it as ours."""

import re
from dataclasses import dataclass

from gramloom.publish.records import Current, Verdict, Window
from gramloom.publish.run_ids import RUN_ID
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.manifest import MANIFEST
from gramloom.storage.folders import Model, open_model
from gramloom.storage.locations import Location
from gramloom.storage.ownership import remove_output
from gramloom.storage.verification import verify_folder


@dataclass(frozen=True)
class RunFolder:
    run_id: str
    location: Location

    @classmethod
    def of(cls, root: Location, run_id: str) -> "RunFolder":
        if not re.fullmatch(RUN_ID, run_id):
            raise SettingsError(
                f"--run-id {run_id!r}: use letters, digits and _.:+-, as in 2027-01-02"
            )
        return cls(run_id, root / f"runs/{run_id}")

    @property
    def dataset(self) -> Location:
        return self.location / "dataset"

    @property
    def model(self) -> Location:
        return self.location / "model"

    @property
    def checks(self) -> Location:
        return self.location / "checks.json"

    @property
    def window_file(self) -> Location:
        return self.location / "window.json"

    @property
    def marker(self) -> Location:
        return self.location / "run.json"

    def mark(self) -> None:
        """Only the marker's presence counts, so a damaged one is simply written again."""
        data = f'{{"run_id": "{self.run_id}"}}\n'.encode()
        if not self.marker.is_file() or self.marker.read().to_pybytes() != data:
            self.marker.write(data)

    def is_trained(self) -> bool:
        return (self.model / MANIFEST).exists()

    def verdict(self) -> Verdict | None:
        return Verdict.read(self.checks)

    def window(self) -> Window | None:
        return Window.read(self.window_file)

    def published_model(self, current: Current, *, thorough: bool = True) -> Model:
        """The very model that was published under this id, or an `InputError` that says why not."""
        model, identity = open_model(self.model), current.identities.get(self.run_id)
        if identity is None or identity.fingerprint != model.manifest.fingerprint():
            raise InputError(f"{self.model} is not the model that passed the gates as that run")
        if thorough:
            verify_folder(model, allow_strays=True)  # A user's own file takes nothing from it.
        return model

    def remove_outputs(self) -> None:
        """Deletes our files, and none that a user has put among them."""
        remove_output(self.model)
        remove_output(self.dataset)
        self.checks.delete()
        self.window_file.delete()
