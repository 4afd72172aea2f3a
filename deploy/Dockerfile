# From the top of the checkout: docker build -f deploy/Dockerfile -t landscaper .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/landscaper \
 && /opt/landscaper/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source
# helm, kustomize and tofu are the builds that the tests run.
RUN pip install --no-cache-dir --constraint /source/requirements.lock "/source[sandbox]" \
 && python /source/scripts/copy_tools.py /opt/landscaper/bin

FROM python:3.12-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --home-dir /tmp --no-create-home landscaper
COPY --from=build /opt/landscaper /opt/landscaper
ENV PATH=/opt/landscaper/bin:$PATH
USER 65532:65532
# tini collects what git and Terraform's providers leave behind.
ENTRYPOINT ["tini", "--", "landscaper"]
