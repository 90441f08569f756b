# A station, without torch. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t meltwatch:cpu .
#   docker build -f deploy/Dockerfile -t meltwatch:cuda --build-arg EXTRAS=plc,cuda .
# The `cuda` extra brings NVIDIA's libraries as wheels, so both variants have the same base.
FROM python:3.14-slim-trixie AS build
ARG EXTRAS=plc
WORKDIR /source
COPY . .
RUN python -m venv /opt/meltwatch \
 && /opt/meltwatch/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.14-slim-trixie
# USB3 Vision producers link to libusb, and vendors' udev rules give the devices to plugdev.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libusb-1.0-0 \
 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --groups plugdev --create-home --home-dir /var/lib/meltwatch meltwatch
COPY --from=build /opt/meltwatch /opt/meltwatch
COPY deploy/station.toml /etc/meltwatch/station.toml
ENV PATH=/opt/meltwatch/bin:$PATH \
    MELTWATCH_DATA_DIR=/var/lib/meltwatch \
    HEALTH_URL=http://127.0.0.1:8000/healthz
# Naming a group here would drop the supplementary groups.
USER 10001
WORKDIR /var/lib/meltwatch
VOLUME /var/lib/meltwatch
EXPOSE 8000 4840 5020
# The station's certificate is for its public name, and this asks its own loopback address.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import os, ssl, urllib.request as u; u.build_opener(u.ProxyHandler({}), u.HTTPSHandler(context=ssl._create_unverified_context())).open(os.environ['HEALTH_URL'], timeout=4)"]
ENTRYPOINT ["meltwatch"]
CMD ["serve", "--config", "/etc/meltwatch/station.toml"]
