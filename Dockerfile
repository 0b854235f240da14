# docker build -t fempde .
# docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/results" fempde [COMMAND...]
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-pip \
    && rm -rf /var/lib/apt/lists/*

# The environment has a layer of its own, which a change to the code does not rebuild.
WORKDIR /opt/fempde
COPY run environment.yml pyproject.toml ./
COPY tools/make_environment.py tools/
COPY fempde/__init__.py fempde/
RUN touch README.md && mkdir demos meshes && ./run true && rm -rf /root/.cache

# Compiled for a generic processor, the loops stay valid on whichever machine runs the image.
ENV PATH=/opt/fempde/.env/bin:$PATH \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/var/cache/fempde/numba \
    MPLCONFIGDIR=/var/cache/fempde/matplotlib \
    XDG_CACHE_HOME=/var/cache/fempde \
    HOME=/tmp

COPY LICENSE README.md ./
COPY demos demos
COPY meshes meshes
COPY fempde fempde
# numba compares the sources' times exactly, and image layers keep only whole seconds.
RUN find fempde -name '*.py' -exec touch --date=@1000000000 {} + \
    && python -m compileall -q fempde \
    && for name in $(fempde demo --list | cut -d ' ' -f 1); do \
           fempde demo "$name" --out "/tmp/demos/$name" || [ $? -eq 3 ] || exit 1; \
       done \
    && find /tmp -mindepth 1 -delete \
    && chmod -R a+rwX /var/cache/fempde \
    && useradd --uid 1000 fempde \
    && install --directory --owner fempde /results

USER fempde
WORKDIR /results
ENTRYPOINT ["fempde"]
CMD ["demo"]
