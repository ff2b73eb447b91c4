# The corpus. docs/cases.md describes every key.
format: 1

cases:
  pipe-pickle:
    title: A worker that sends arrays through a pipe keeps every one
    report: https://github.com/numpy/numpy/issues/12896
    fix: https://github.com/numpy/numpy/pull/12748
    cause: pickling an array never releases its data
    topic: rl
    finding: numpy 1.16.0 leaks every array that a worker sends through a pipe, as the workers of a SubprocVecEnv do.
    incident: 1
    python: "3.7"
    bisect:
      package: numpy
      range: ">=1.14,<1.22"
      expect: {last_clean: 1.15.4, first_bad: 1.16.0, last_bad: 1.16.0, first_fixed: 1.16.1}
    environments:
      before: {requirements: numpy==1.15.4, expect: flat}
      leaking:
        requirements: numpy==1.16.0
        expect: {verdicts: leak, min_rate: 30000, max_rate: 36000, process: sender}
      fixed: {requirements: numpy==1.16.1, expect: flat}

  a2c-subproc:
    title: A2C's SubprocVecEnv workers grow on numpy 1.16.0
    report: https://github.com/hill-a/stable-baselines/issues/182
    fix: https://github.com/numpy/numpy/pull/12748
    cause: pickling an array never releases its data
    topic: rl
    stand_in: The unused mpi4py import is stubbed. Except in as-reported, observations are tiled so that the leak shows sooner.
    slow: true
    python: "3.6"
    as_of: 2019-02-01
    requirements: [stable-baselines==2.4.0, tensorflow==1.12.0, gym==0.10.11, pandas==0.25.3]
    without: [mpi4py, atari-py]
    args: [--repeat, "64"]
    bisect:
      package: numpy
      range: ">=1.15.3,<1.16.3"
      newer: false  # TensorFlow 1.12 runs on no later numpy
      expect: {last_clean: 1.15.4, first_bad: 1.16.0, last_bad: 1.16.0, first_fixed: 1.16.1}
    environments:
      before: {requirements: numpy==1.15.4, expect: [flat, bounded]}
      leaking: {requirements: numpy==1.16.0, expect: {verdicts: leak, process: child}}
      as-reported: {requirements: numpy==1.16.0, args: [], expect: {verdicts: leak, process: child}}
      fixed: {requirements: numpy==1.16.1, expect: [flat, bounded]}

  conda-tf:
    title: DQN grows past its full buffer on an MKL build of TensorFlow
    report: https://github.com/hill-a/stable-baselines/issues/716
    fix: https://github.com/tensorflow/tensorflow/pull/45593
    cause: MKL's AddN kernel loses native memory on every call
    library: tensorflow
    topic: rl
    finding: >-
      TensorFlow 1.14 leaks on every training step if it was built with MKL. PyPI's and conda-forge's builds level off
      when the buffer is full.
    advice: Use a build without MKL, or set TF_DISABLE_MKL=1.
    incident: 2
    stand_in: >-
      Intel's MKL wheel stands in for Anaconda's build, and an unused import is stubbed. That the
      reporter met this very bug is an inference.
    slow: true
    python: "3.7"
    as_of: 2020-02-28
    requirements: [stable-baselines==2.9.0, numpy==1.18.1]
    without: atari-py
    variables: {OMP_NUM_THREADS: "1", KMP_BLOCKTIME: "0"}
    budget: 280
    horizon: 7500  # three times the buffer
    environments:
      pypi: {requirements: tensorflow==1.14.0, expect: [bounded, flat]}
      conda-forge: {conda: [tensorflow=1.14.0, numpy=1.18.1, "libblas * *mkl"], expect: [bounded, flat]}
      mkl:
        pip: 19.3.1
        requirements: intel-tensorflow==1.14.0
        expect: {verdicts: leak, min_rate: 4000, max_rate: 6500}
      mkl-disabled:
        pip: 19.3.1
        requirements: intel-tensorflow==1.14.0
        variables: {TF_DISABLE_MKL: "1"}
        expect: [bounded, flat]

  mkl-add-n:
    title: tf.add_n leaks on Intel's MKL build of TensorFlow
    report: https://github.com/hill-a/stable-baselines/issues/716
    fix: https://github.com/tensorflow/tensorflow/pull/45593
    cause: MKL's AddN kernel loses native memory on every call
    topic: ml
    stand_in: Intel's MKL wheel stands in for Anaconda's build.
    slow: true
    python: "3.7"
    variables: {OMP_NUM_THREADS: "1", KMP_BLOCKTIME: "0"}
    bisect:
      package: intel-tensorflow
      range: ">=1.13,<2.6"
      all: true  # it was fixed and came back
      expect:
        - {last_clean: 1.13.2, first_bad: 1.14.0, last_bad: 2.0.1, first_fixed: 2.1.0}
        - {last_clean: 2.1.1, first_bad: 2.2.0, last_bad: 2.4.0, first_fixed: 2.5.0}
    environments:
      before: {requirements: intel-tensorflow==1.13.2, expect: [flat, bounded]}
      leaking: {requirements: intel-tensorflow==1.14.0, expect: leak}
      mkl-disabled:
        requirements: intel-tensorflow==1.14.0
        variables: {TF_DISABLE_MKL: "1"}
        expect: [flat, bounded]
      fixed: {requirements: intel-tensorflow==2.5.0, expect: [flat, bounded]}

  sac-buffer:
    title: RLlib SAC fills a replay buffer of a million steps
    report: https://github.com/ray-project/ray/issues/10530
    cause: a replay buffer of a million steps is filling
    library: ray
    topic: rl
    advice: Choose a buffer_size that fits in memory, and framework="tf".
    incident: 3
    finding: >-
      No leak: growth stops when the buffer is full. Only framework="tf2" leaks, through TensorFlow's
      cache of scalars (see tf-scalar-cache).
    slow: true
    needs_isolation: true
    python: "3.8"
    as_of: 2020-11-24
    requirements: ["ray[rllib]==1.0.1", tensorflow-cpu==2.3.0, tensorflow-probability==0.11.1]
    without: [atari-py, opencv-python]
    variables: {OMP_NUM_THREADS: "1", RAY_USAGE_STATS_ENABLED: "0"}
    budget: 120
    environments:
      buffer-1000: {args: [sac, --buffer, "1000"], horizon: 3000, expect: bounded}
      buffer-2000: {args: [sac, --buffer, "2000"], horizon: 6000, budget: 280, expect: bounded}
      default-buffer: {args: sac, horizon: 1000000, budget: 30, expect: inconclusive}
      as-reported: {args: sac, budget: 60, expect: {verdicts: inconclusive, cause: buffer}}
      ppo:
        args: ppo
        horizon: 80000  # Ray's servers have no counters, so a shorter run could not rule out 100 B/step
        budget: 280
        expect:
          max_rate: 100
          reason: The trainer can drift for a long time, though far more slowly than SAC's buffer fills.
      offline: {args: [offline, --buffer, "1000"], budget: 60, expect: [flat, bounded]}
      offline-no-estimators:
        args: [offline, --buffer, "1000", --estimators, "off"]
        budget: 60
        expect: [flat, bounded]
      tf2: {args: [sac, --buffer, "200", --framework, tf2], horizon: 2400, budget: 240, expect: leak}

  tf-scalar-cache:
    title: Eager TensorFlow keeps a tensor for every distinct Python number
    report: https://github.com/ray-project/ray/issues/10530
    cause: a cache of scalar tensors never evicts one
    topic: ml
    advice: Pass a numpy value or a tensor, or use graph mode.
    finding: This is why RLlib 1.0.1's SAC grows past its buffer with framework="tf2".
    slow: true
    python: "3.8"
    variables: {OMP_NUM_THREADS: "1"}
    bisect: {package: tensorflow-cpu, range: ">=2.2.3,<=2.3.1"}  # around the release that RLlib 1.0.1 ran on
    environments:
      new-numbers: {requirements: tensorflow-cpu==2.3.0, expect: leak}
      same-number: {requirements: tensorflow-cpu==2.3.0, args: --same, expect: [flat, bounded]}
      years-later: {requirements: tensorflow-cpu==2.13.1, expect: leak}

  sb3-buffer:
    title: stable-baselines3 commits its replay buffer lazily
    report: https://github.com/DLR-RM/stable-baselines3/issues/37
    cause: the kernel commits the buffer's pages as they are first written
    library: stable-baselines3
    topic: rl
    finding: "No leak: resident memory climbs until the replay buffer wraps round."
    advice: Choose a buffer_size that fits in memory.
    slow: true
    python: "3.11"
    as_of: 2026-12-24
    requirements: [stable-baselines3==2.9.2, torch==2.13.0]
    variables: {OMP_NUM_THREADS: "1"}
    budget: 120
    environments:
      sac: {args: [sac, --buffer, "4000"], horizon: 12000, budget: 280, expect: bounded}
      dqn: {args: [dqn, --buffer, "6000"], horizon: 18000, expect: bounded}
      dqn-default-buffer: {args: [dqn, --buffer, "1000000"], budget: 30, expect: {verdicts: bounded, cause: buffer}}

  rllib-sac:
    title: Today's RLlib SAC, past its buffer's capacity
    report: https://github.com/ray-project/ray/issues/10530
    cause: a replay buffer fills; why the monitors grow is not known
    library: ray
    topic: rl
    finding: >-
      Ray's own monitor processes grow slowly, with or without training. The trainer does not: it stops when its
      buffer is full. That is the same trap as sac-buffer, and has no report of its own.
    advice: Choose a capacity that fits in memory.
    slow: true
    needs_isolation: true
    python: "3.11"
    as_of: 2026-12-24
    requirements: ["ray[rllib]==2.61.0", torch==2.13.0]
    variables: {OMP_NUM_THREADS: "1", RAY_USAGE_STATS_ENABLED: "0"}
    budget: 280
    horizon: 10000
    environments:
      buffer-1000:
        args: [--buffer, "1000"]
        expect:
          max_rate: 500
          reason: >-
            Ray's autoscaler monitor grows even in an idle cluster, and its log monitor drifts.
            A filling buffer grows far faster.

  apex-target-op:
    title: RLlib adds graph ops on every target update
    report: https://github.com/ray-project/ray/issues/5977
    fix: https://github.com/ray-project/ray/pull/5979
    cause: update_target builds its graph ops anew on each call
    topic: rl
    finding: ray 0.7.4 to 0.7.6 leak in a DQN's trainer, on every update of the target network.
    incident: 4
    slow: true
    needs_isolation: true
    python: "3.6"
    requirements:
      [tensorflow==1.14.0, gym==0.14.0, lz4, opencv-python-headless, pandas, psutil, requests, scipy,
       setproctitle, tabulate, pyyaml==5.4.1]
    variables: {RAY_USAGE_STATS_ENABLED: "0"}
    bisect:
      package: ray
      range: ">=0.7.2,<=0.8.0"
      budget: 20
      newer: false  # RLlib has since dropped this interface
      expect: {last_clean: 0.7.3, first_bad: 0.7.4, last_bad: 0.7.6, first_fixed: 0.7.7}
    environments:
      leaking: {requirements: ray==0.7.5, budget: 20, expect: leak}
      fixed: {requirements: ray==0.7.7, expect: [flat, bounded]}
      apex-leaking:
        requirements: ray==0.7.5
        without: psutil  # with it Ray starts a reporter, which crashes here and would void the probe
        args: --apex
        budget: 90
        timeout: 240
        expect: {verdicts: leak, process: main, min_rate: 400000}
      apex-fixed:
        requirements: ray==0.7.7
        args: --apex
        budget: 90
        timeout: 240
        horizon: 1500  # three times what Redis's 20 MiB holds
        expect:
          max_rate: 100000
          reason: >-
            The graph stays the same size, but when the budget ends Ray's Redis is still filling up to its limit.

  texture-alloc:
    title: A new texture for every visual observation
    report: https://github.com/Unity-Technologies/ml-agents/issues/930
    fix: https://github.com/Unity-Technologies/ml-agents/pull/935
    cause: a new texture for each observation, which nothing frees
    library: ml-agents
    topic: rl
    finding: >-
      The environment leaks one texture for every visual observation. The first hot-fix still does so where two
      cameras differ in size.
    advice: Reuse the texture, and release it when its size changes.
    incident: 5
    stand_in: Not Unity. The same mistake is made with real OpenGL textures on Mesa's software renderer.
    slow: true
    python: "3.11"
    as_of: 2025-01-01
    conda: [mesa-llvmpipe, libegl, libgl, libegl-devel, libgl-devel]
    requirements: moderngl==5.12.0
    variables:
      LD_LIBRARY_PATH: "{prefix}/lib"
      __EGL_VENDOR_LIBRARY_FILENAMES: "{prefix}/share/glvnd/egl_vendor.d/50_mesa.json"
    environments:
      per-step: {args: per-step, budget: 15, expect: {verdicts: leak, process: environment}}
      hot-fix: {args: hot-fix, budget: 15, expect: {verdicts: leak, process: environment}}
      final-fix: {args: final-fix, expect: [flat, bounded]}
      reuse: {args: reuse, expect: [flat, bounded]}
      no-visual: {args: no-visual, expect: [flat, bounded]}

  car-racing:
    title: CarRacing keeps an OpenGL vertex list for every frame
    report: https://github.com/openai/gym/issues/2062
    fix: https://github.com/openai/gym/pull/2096
    cause: vertex lists are made for each frame and never deleted
    topic: rl
    finding: The leak comes in stairs, because the buffer that holds the lists doubles whenever it is full.
    slow: true
    system:
      - {command: Xvfb, install: apt-get install xvfb}
      - {library: GL, install: apt-get install libgl1 libgl1-mesa-dri}
      - {library: GLU, install: apt-get install libglu1-mesa}
    python: "3.7"
    requirements: [Box2D==2.3.10, pyglet==1.5.0, numpy==1.19.5]
    horizon: 5000  # the leak comes in stairs that double
    bisect:
      package: gym
      range: ">=0.17.1,<=0.19.0"
      newer: false  # gym has since dropped CarRacing-v0
      expect: {last_clean: 0.17.2, first_bad: 0.17.3, last_bad: 0.18.0, first_fixed: 0.18.3}
    environments:
      before: {requirements: gym==0.17.2, expect: [flat, bounded]}
      leaking: {requirements: gym==0.17.3, expect: {verdicts: leak, min_rate: 200000}}
      fixed:
        requirements: gym==0.18.3
        expect: {max_rate: 2000, reason: Any growth that is left after the fix must be far slower than the leak.}

  # Public reports. Beside a clean control, their leaking environments need only a short budget.

  scipy-numpy-roots:
    title: scipy.signal.tf2zpk grows on numpy 2.4.0
    report: https://github.com/scipy/scipy/issues/24237
    fix: https://github.com/numpy/numpy/pull/30512
    cause: assigning to .flat never releases its iterator
    python: "3.11"
    requirements: [scipy==1.16.3]
    bisect:
      package: numpy
      range: ">=2.2.6,<=2.4.2"
      expect: {last_clean: 2.3.5, first_bad: 2.4.0, last_bad: 2.4.0, first_fixed: 2.4.1}
    environments:
      leaking: {requirements: numpy==2.4.0, budget: 6, expect: leak}
      fixed: {requirements: numpy==2.4.1, expect: [flat, bounded]}

  aiohttp-multidict:
    title: An aiohttp client and server grow with every request
    report: https://github.com/aio-libs/multidict/issues/1117
    fix: https://github.com/aio-libs/multidict/pull/1133
    cause: missing decrements in the C extension that holds the headers
    python: "3.11"
    requirements: [aiohttp==3.11.16, yarl==1.18.3]
    bisect:
      package: multidict
      range: ">=6.1.0,<=6.6.4"
      expect: {last_clean: 6.2.0, first_bad: 6.3.0, last_bad: 6.3.2, first_fixed: 6.4.0}
    environments:
      leaking: {requirements: multidict==6.3.0, budget: 6, expect: leak}
      fixed: {requirements: multidict==6.4.0, expect: [flat, bounded]}

  pandas-read-csv:
    title: pandas.read_csv grows with every file
    report: https://github.com/pandas-dev/pandas/issues/57039
    fix: https://github.com/pandas-dev/pandas/pull/57084
    cause: the C parser never frees its buffers, which pin the free heap around them
    advice: Upgrade past pandas 2.2.0. Only a far smaller leak remains, which the older releases have too.
    python: "3.11"
    requirements: [numpy==1.26.4]
    bisect:
      package: pandas
      range: ">=2.0.3,<=2.2.3"
      expect: {last_clean: 2.1.4, first_bad: 2.2.0, last_bad: 2.2.0, first_fixed: 2.2.1}
    environments:
      leaking: {requirements: pandas==2.2.0, expect: {verdicts: leak, min_rate: 200000}}
      fixed:
        requirements: pandas==2.2.1
        budget: 6
        expect: {max_rate: 100, reason: The releases on either side of the window keep one small object for every file.}

  sklearn-linearsvr:
    title: LinearSVR.fit keeps memory on every fit
    report: https://github.com/scikit-learn/scikit-learn/pull/34256
    fix: https://github.com/scikit-learn/scikit-learn/pull/34256
    cause: liblinear does not free a working copy of the problem
    topic: ml
    slow: true
    bisect:
      package: scikit-learn
      range: ">=0.20.4,<=1.9.1"
      expect: {last_clean: 0.21.3, first_bad: 0.22, last_bad: 1.9.0, first_fixed: 1.9.1}
    environments:
      leaking: {python: "3.7", requirements: scikit-learn==0.22, budget: 6, expect: leak}
      fixed: {python: "3.11", requirements: scikit-learn==1.9.1, expect: [flat, bounded]}

  mujoco-spec-delete:
    title: Deleting a body from an MjSpec does not free it
    report: https://github.com/google-deepmind/mujoco/issues/2882
    fix: https://github.com/google-deepmind/mujoco/commit/e38573c64
    cause: deleted elements are kept until the spec is freed
    topic: rl
    slow: true
    python: "3.11"
    requirements: [numpy==2.2.6]
    bisect:
      package: mujoco
      range: ">=3.3.2,<=4.2.0"
      expect: {last_clean: 3.3.3, first_bad: 3.3.4, last_bad: 3.13.0, first_fixed: 3.14.0}
    environments:
      leaking: {requirements: mujoco==3.3.4, budget: 6, expect: leak}
      fixed: {requirements: mujoco==3.14.0, expect: [flat, bounded]}

  h5py-attrs:
    title: Writing an HDF5 attribute leaks
    report: https://github.com/h5py/h5py/issues/2771
    fix: https://github.com/h5py/h5py/pull/2783
    cause: removing an entry from the registry of open objects loses memory
    python: "3.11"
    requirements: [numpy==2.2.6]
    bisect:
      package: h5py
      range: ">=3.13.0,<=3.16.0"
      expect: {last_clean: 3.14.0, first_bad: 3.15.0, last_bad: 3.15.1, first_fixed: 3.16.0}
    environments:
      leaking: {requirements: h5py==3.15.0, budget: 6, expect: leak}
      fixed: {requirements: h5py==3.16.0, expect: [flat, bounded]}

  numpy-recarray-twice:
    title: Record arrays leak in two separate runs of numpy releases
    report: https://github.com/numpy/numpy/issues/12198
    fix: https://github.com/numpy/numpy/pull/14057
    cause: missing decrements in masking a subclass, and later in building a dtype
    slow: true
    python: "3.7"
    bisect:
      package: numpy
      range: ">=1.14.6,<=1.17.1"
      all: true
      expect:
        - {last_clean: 1.14.6, first_bad: 1.15.0, last_bad: 1.15.2, first_fixed: 1.15.3}
        - {last_clean: 1.16.2, first_bad: 1.16.3, last_bad: 1.16.4, first_fixed: 1.16.5}
    environments:
      leaking: {requirements: numpy==1.15.0, budget: 6, expect: leak}
      fixed: {requirements: numpy==1.15.3, expect: [flat, bounded]}

  pydantic-adapter:
    title: Each TypeAdapter of a recursive model is kept
    report: https://github.com/pydantic/pydantic/issues/8397
    fix: https://github.com/pydantic/pydantic-core/pull/1125
    cause: recursive definitions form a cycle of Rust references
    python: "3.11"
    bisect:
      package: pydantic
      range: ">=2.3.0,<=2.6.4"
      expect: {last_clean: 2.4.2, first_bad: 2.5.0, last_bad: 2.5.2, first_fixed: 2.5.3}
    environments:
      leaking: {requirements: pydantic==2.5.0, budget: 6, expect: leak}
      fixed: {requirements: pydantic==2.5.3, expect: [flat, bounded]}

  protobuf-bytesize:
    title: ByteSize of an unset submessage leaks
    report: https://github.com/protocolbuffers/upb/issues/1243
    fix: https://github.com/protocolbuffers/upb/pull/1521
    cause: the list of missing required fields is allocated and never freed
    python: "3.10"
    bisect:
      package: protobuf
      range: ">=3.20.3,<=5.29.1"
      expect: {last_clean: 3.20.3, first_bad: 4.21.0, last_bad: 4.24.2, first_fixed: 4.24.3}
    environments:
      leaking: {requirements: protobuf==4.21.0, budget: 6, expect: leak}
      fixed: {requirements: protobuf==4.24.3, expect: [flat, bounded]}

  sh-fd:
    title: Every command that sh runs leaves a descriptor open
    report: https://github.com/amoffat/sh/issues/336
    fix: https://github.com/amoffat/sh/pull/337
    cause: one of a command's descriptors is never closed
    slow: true
    python: "3.7"
    bisect:
      package: sh
      range: ">=1.11,<=1.12.14"
      expect: {last_clean: 1.11, first_bad: 1.12.0, last_bad: 1.12.2, first_fixed: 1.12.3, resource: fds}
    environments:
      leaking: {requirements: sh==1.12.0, budget: 6, expect: {verdicts: leak, resource: fds}}
      fixed:
        requirements: sh==1.12.3
        budget: 15
        expect:
          resource: memory
          max_rate: 1000
          reason: Descriptors no longer leak, but this release and later ones keep a little memory for each command.

  msgpack-py312-keys:
    title: Unpacking maps with ever new keys grows on Python 3.12
    report: https://github.com/msgpack/msgpack-python/issues/612
    fix: https://github.com/python/cpython/pull/121364
    cause: Python 3.12 makes interned strings immortal
    slow: true
    requirements: [msgpack==1.1.0]
    bisect:
      package: python
      range: ">=3.11,<=3.13"
      expect: {last_clean: 3.11, first_bad: 3.12, last_bad: 3.12, first_fixed: 3.13}
    environments:
      leaking: {python: "3.12", budget: 6, expect: leak}
      fixed: {python: "3.13", expect: [flat, bounded]}

  orjson-fragments:
    title: Cached orjson output needs several times the memory
    report: https://github.com/home-assistant/core/pull/181245
    cause: dumps returns its whole working buffer, which became larger
    advice: Keep a copy of each result instead of the result itself.
    slow: true
    python: "3.12"
    bisect:
      package: orjson
      peak: true
      range: ">=3.10,<=3.13.0"
      expect: {last_clean: 3.11.9, first_bad: 3.12.0, last_bad: 3.13.0}

  pool-restarts:
    title: Pool workers keep every array that they return, until they are replaced
    report: https://github.com/numpy/numpy/issues/12865
    fix: https://github.com/numpy/numpy/pull/12748
    cause: pickling an array never releases its data
    library: numpy
    finding: >-
      Each worker of a pool leaks on numpy 1.16.0, as in pipe-pickle. With maxtasksperchild, restarts keep that in
      bounds.
    slow: true
    python: "3.7"
    environments:
      leaking: {requirements: numpy==1.16.0, budget: 6, expect: {verdicts: leak, process: child}}
      restarted:
        requirements: numpy==1.16.0
        args: [--tasks, "1000"]
        horizon: 20000  # ten generations
        expect: {verdicts: bounded, cause: recycled workers}
      fixed: {requirements: numpy==1.16.1, expect: [flat, bounded]}

  not-loader-copies:
    title: A DataLoader's forked workers copy a list that they only read
    report: https://github.com/pytorch/pytorch/issues/13246
    cause: reading an object writes its reference count, which copies its page
    library: torch
    topic: ml
    finding: "No leak: each forked worker copies the data set once."
    advice: Keep the items in one numpy array.
    slow: true
    python: "3.11"
    as_of: 2026-12-24
    requirements: [torch==2.13.0, numpy==2.4.6]
    variables: {OMP_NUM_THREADS: "1"}
    horizon: 8000
    environments:
      list: {expect: {verdicts: bounded, cause: copy-on-write}}
      array: {args: array, expect: [flat, bounded]}

  not-dask-arenas:
    title: dask's threads leave free memory in their arenas
    report: https://github.com/dask/dask/issues/3530
    cause: free memory is stranded in the arenas of glibc's threads
    library: dask
    finding: "No leak: the arrays are freed, and the allocator keeps their memory."
    advice: Set MALLOC_MMAP_THRESHOLD_=16384.
    slow: true
    python: "3.11"
    as_of: 2026-12-24
    requirements: ["dask[array]", numpy==2.4.6]
    variables: {OPENBLAS_NUM_THREADS: "1"}
    budget: 120
    environments:
      reported: {expect: {verdicts: [bounded, inconclusive], cause: fragmentation}}
      mmap-threshold:
        variables: {MALLOC_MMAP_THRESHOLD_: "16384"}
        expect:
          verdicts: [bounded, inconclusive]
          cause: buffer
          reason: No free heap piles up. What is left is dask's cache of task names, and a slow creep of the live heap.

  not-jsonschema-cache:
    title: jsonschema.validate seems to leak, and levels off
    report: https://github.com/python-jsonschema/jsonschema/issues/966
    cause: reference cycles wait for a full collection
    finding: "No leak: growth stops once full collections keep up with the garbage."
    slow: true
    python: "3.10"
    bisect:
      package: jsonschema
      range: ">=4.2.1,<=4.26.0"
      expect: []
    environments:
      reported: {requirements: jsonschema==4.6.0, expect: {verdicts: bounded, cause: garbage}}

  not-pandas-frames:
    title: Replacing DataFrames in a fixed list is no leak
    report: https://github.com/pandas-dev/pandas/issues/60897
    cause: the list's twelve slots are filling
    finding: "No leak: once the list is full, each frame replaces another."
    slow: true
    python: "3.11"
    requirements: [numpy==1.26.4]
    bisect:
      package: pandas
      range: "==2.2.3"
      expect: []
    environments:
      reported: {requirements: pandas==2.2.3, expect: [flat, bounded]}

  not-sklearn-trees:
    title: Fitting ExtraTrees on threads is no leak
    report: https://github.com/scikit-learn/scikit-learn/issues/8623
    cause: the allocator returns the threads' free heap unevenly
    topic: ml
    finding: "No leak: the resident size wanders, and the bytes in use are flat."
    slow: true
    python: "3.11"
    requirements: [numpy==1.26.4, scipy==1.13.1]
    budget: 240  # the resident size can step up late, and must then be seen to stay level
    bisect:
      package: scikit-learn
      range: "==1.1.3"
      expect: []
    environments:
      reported: {requirements: scikit-learn==1.1.3, expect: [flat, bounded]}

  mujoco-callback:
    title: A Python callback keeps every model and data that it sees
    report: https://github.com/google-deepmind/mujoco/issues/527
    fix: https://github.com/google-deepmind/mujoco/commit/ec6ea6a69e43b40ab3ef30981408f9baccaea047
    cause: the references to the callback's arguments are never released
    topic: rl
    slow: true
    budget: 8
    bisect:
      package: mujoco
      range: "<=2.3.3"
      expect: {first_bad: 2.2.0, last_bad: 2.2.2, first_fixed: 2.3.0}
    environments:
      leaking: {python: "3.10", requirements: mujoco==2.2.2, expect: leak}
      fixed: {python: "3.10", requirements: mujoco==2.3.0, expect: [flat, bounded]}

  pygame-font-metrics:
    title: Font.metrics leaks a tuple for every character
    report: https://github.com/pygame/pygame/pull/1470
    fix: https://github.com/pygame/pygame/pull/1470
    cause: each item is appended to the list and never released
    topic: rl
    variables: {SDL_VIDEODRIVER: dummy}
    budget: 8
    bisect:
      package: pygame
      range: "<=2.0.3"
      expect: {last_clean: 1.9.4, first_bad: 1.9.5, last_bad: 1.9.6, first_fixed: 2.0.0}
    environments:
      leaking: {python: "3.7", requirements: pygame==1.9.6, expect: leak}
      fixed: {python: "3.9", requirements: pygame==2.0.0, expect: [flat, bounded]}

  aiohttp-cookie-paths:
    title: A cookie jar grows with every new path that is requested
    report: https://github.com/aio-libs/aiohttp/issues/11052
    fix: https://github.com/aio-libs/aiohttp/pull/11054
    cause: each look-up in a defaultdict adds an empty entry
    python: "3.11"
    budget: 8
    bisect:
      package: aiohttp
      range: ">=3.8.5,<=3.12.7"
      expect: {last_clean: 3.9.5, first_bad: 3.10.0, last_bad: 3.12.2, first_fixed: 3.12.3}
    environments:
      leaking: {requirements: aiohttp==3.12.2, expect: leak}
      fixed: {requirements: aiohttp==3.12.3, expect: [flat, bounded]}

  cryptography-chacha:
    title: A ChaCha20Poly1305 cipher is never freed
    report: https://github.com/pyca/cryptography/issues/9255
    fix: https://github.com/pyca/cryptography/pull/9272
    cause: a cycle through a Rust object that the collector cannot see into
    python: "3.10"
    budget: 8
    bisect:
      package: cryptography
      range: ">=37.0.0,<=42.0.0"
      expect: {last_clean: 38.0.4, first_bad: 39.0.0, last_bad: 41.0.2, first_fixed: 41.0.3}
    environments:
      leaking: {requirements: cryptography==41.0.2, expect: leak}
      fixed: {requirements: cryptography==41.0.3, expect: [flat, bounded]}

  redis-async-parser:
    title: Closed async Redis connections are kept when hiredis is installed
    report: https://github.com/redis/redis-py/issues/2741
    fix: https://github.com/redis/redis-py/pull/2694
    cause: a cycle through a hiredis reader that the collector cannot see into
    stand_in: A few lines that answer PING stand in for the Redis server.
    python: "3.10"
    requirements: [hiredis==2.2.2]
    budget: 8
    bisect:
      package: redis
      range: ">=4.2.0,<=4.6.0"
      expect: {last_clean: 4.4.4, first_bad: 4.5.0, last_bad: 4.5.4, first_fixed: 4.5.5}
    environments:
      leaking: {requirements: redis==4.5.4, expect: leak}
      fixed: {requirements: redis==4.5.5, expect: [flat, bounded]}

  mujoco-deepcopy:
    title: A deep copy of MjData leaks a copy of its model
    report: https://github.com/google-deepmind/mujoco/issues/1572
    fix: https://github.com/google-deepmind/mujoco/commit/2188cba4cd0b351d334bd084915920eea1cfc24b
    cause: the model that is copied with the data has no owner
    topic: rl
    slow: true
    budget: 8
    bisect:
      package: mujoco
      range: "<=3.2.3"
      expect: {last_clean: 3.0.0, first_bad: 3.0.1, last_bad: 3.1.6, first_fixed: 3.2.0}
    environments:
      leaking: {python: "3.11", requirements: mujoco==3.1.6, expect: leak}
      fixed: {python: "3.11", requirements: mujoco==3.2.0, expect: [flat, bounded]}

  pygame-ce-to-surface:
    title: Reading a renderer's pixels leaks the new surface
    report: https://github.com/pygame-community/pygame-ce/pull/2665
    fix: https://github.com/pygame-community/pygame-ce/pull/2665
    cause: a Cython cast adds a reference to the new surface
    topic: rl
    variables: {SDL_VIDEODRIVER: dummy}
    budget: 8
    bisect:
      package: pygame-ce
      range: "<=2.5.3"
      expect: {first_bad: 2.1.3, last_bad: 2.4.0, first_fixed: 2.4.1}
    environments:
      leaking: {python: "3.11", requirements: pygame-ce==2.4.0, expect: leak}
      fixed: {python: "3.11", requirements: pygame-ce==2.4.1, expect: [flat, bounded]}

  greenlet-frames:
    title: Every greenlet leaves its frame stack behind on Python 3.11
    report: https://github.com/python-greenlet/greenlet/issues/328
    fix: https://github.com/python-greenlet/greenlet/pull/329
    cause: the interpreter's chunk of frames is not freed when a greenlet ends
    finding: >-
      No release before 1.1.3 has a wheel for Python 3.11, and the leak came with the support for that interpreter.
    python: "3.11"
    budget: 8
    bisect:
      package: greenlet
      range: ">=1.1.0,<=3.0.1"
      expect: {first_bad: 1.1.3, last_bad: 2.0.0.post0, first_fixed: 2.0.1}
    environments:
      leaking: {requirements: greenlet==2.0.0.post0, expect: leak}
      fixed: {requirements: greenlet==2.0.1, expect: [flat, bounded]}

  hiredis-maps:
    title: Parsing a RESP3 map keeps its keys and values
    report: https://github.com/redis/hiredis-py/issues/175
    fix: https://github.com/redis/hiredis-py/pull/204
    cause: the reader never releases the keys and values that it puts into a dict
    finding: The leak is as old as the support for RESP3; hiredis 1.1.0 cannot parse a map.
    budget: 8
    bisect:
      package: hiredis
      range: ">=1.1.0,<=3.3.0"
      expect: {first_bad: 2.0.0, last_bad: 3.1.0, first_fixed: 3.1.1}
    environments:
      leaking: {python: "3.11", requirements: hiredis==3.1.0, expect: leak}
      fixed: {python: "3.11", requirements: hiredis==3.1.1, expect: [flat, bounded]}

  pandas-to-json:
    title: DataFrame.to_json keeps an array for every frame
    report: https://github.com/pandas-dev/pandas/issues/43877
    fix: https://github.com/pandas-dev/pandas/pull/45489
    cause: the encoder never releases its reference to the values
    python: "3.8"
    budget: 8
    bisect:
      package: pandas
      range: ">=1.0.0,<=1.4.4"
      expect: {last_clean: 1.0.5, first_bad: 1.1.0, last_bad: 1.3.5, first_fixed: 1.4.0}
    environments:
      leaking: {requirements: pandas==1.3.5, expect: leak}
      fixed: {requirements: pandas==1.4.0, expect: [flat, bounded]}

  numba-loop-array:
    title: A compiled loop leaks the arrays that it makes
    report: https://github.com/numba/numba/issues/4156
    fix: https://github.com/numba/numba/pull/4183
    cause: a variable is zeroed on each turn without releasing its array
    finding: The report names 0.43.1 as the first bad release, but 0.43.0 leaks as much.
    slow: true
    python: "3.7"
    budget: 8
    bisect:
      package: numba
      range: ">=0.40.0,<=0.46.0"
      expect: {last_clean: 0.42.1, first_bad: 0.43.0, last_bad: 0.44.0, first_fixed: 0.44.1}
    environments:
      leaking: {requirements: numba==0.44.0, expect: leak}
      fixed: {requirements: numba==0.44.1, expect: [flat, bounded]}

  srsly-json-dumps:
    title: Writing a dict as JSON with srsly keeps its values
    report: https://github.com/explosion/srsly/issues/4
    fix: https://github.com/explosion/srsly/pull/5
    cause: the bundled ujson never releases a dict's keys and values
    topic: ml
    python: "3.7"
    budget: 8
    bisect:
      package: srsly
      range: "<=1.0.2"
      expect: {first_bad: 0.0.3, last_bad: 0.0.5, first_fixed: 0.0.6}
    environments:
      leaking: {requirements: srsly==0.0.5, expect: leak}
      fixed: {requirements: srsly==0.0.6, expect: [flat, bounded]}

  onnxruntime-strings:
    title: Strings that are fed to an ONNX model are never freed
    report: https://github.com/microsoft/onnxruntime/issues/22271
    fix: https://github.com/microsoft/onnxruntime/pull/23105
    cause: a reference to each item of an object array is never released
    topic: ml
    finding: Releases before 1.0.0 cannot run this model, so the leak may be older.
    slow: true
    requirements: [onnx, numpy]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: onnxruntime
      range: "<=1.22.0"
      expect: {first_bad: 1.0.0, last_bad: 1.20.1, first_fixed: 1.21.0}
    environments:
      leaking: {python: "3.11", requirements: onnxruntime==1.20.1, expect: leak}
      fixed: {python: "3.11", requirements: onnxruntime==1.21.0, expect: [flat, bounded]}

  xgboost-categories:
    title: A DMatrix made from a DataFrame with categories leaks
    report: https://github.com/dmlc/xgboost/pull/11961
    fix: https://github.com/dmlc/xgboost/pull/11961
    cause: temporary buffers are appended to a list that the class owns
    topic: ml
    slow: true
    python: "3.12"
    requirements: [pandas==2.2.3, numpy==2.2.6, scipy==1.15.3]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: xgboost-cpu
      range: "<=3.3.0"
      expect: {last_clean: 3.0.5, first_bad: 3.1.0, last_bad: 3.1.3, first_fixed: 3.2.0}
    environments:
      leaking: {requirements: xgboost-cpu==3.1.3, expect: leak}
      fixed: {requirements: xgboost-cpu==3.2.0, expect: [flat, bounded]}

  not-sqlalchemy-engines:
    title: A new SQLAlchemy engine for each job is no leak
    report: https://github.com/sqlalchemy/sqlalchemy/issues/4560
    cause: each engine adds to the mapper's cache of statements, which has a limit
    finding: >-
      No leak: each engine has a dialect of its own, so the mapper's cache of compiled statements fills and then
      prunes itself.
    advice: Create one engine and use it for every session.
    python: "3.7"
    budget: 20
    bisect:
      package: sqlalchemy
      range: ">=1.3.0,<=1.3.2"
      expect: []
    environments:
      reported: {requirements: sqlalchemy==1.3.1, expect: [flat, bounded]}

  ujson-big-integers:
    title: Parsing an integer beyond 64 bits leaks its digits
    report: https://github.com/ultrajson/ultrajson/commit/4baeb950df780092bd3c89fc702a868e99a3a1d2
    fix: https://github.com/ultrajson/ultrajson/commit/4baeb950df780092bd3c89fc702a868e99a3a1d2
    cause: the copy of the digits is never freed
    finding: Releases before 5.4.0 reject such integers, so the leak is as old as the feature.
    budget: 8
    bisect:
      package: ujson
      range: ">=5.2,<=5.13.0"
      expect: {first_bad: 5.4.0, last_bad: 5.11.0, first_fixed: 5.12.0}
    environments:
      leaking: {python: "3.11", requirements: ujson==5.11.0, expect: leak}
      fixed: {python: "3.11", requirements: ujson==5.12.0, expect: [flat, bounded]}

  ujson-failed-dump:
    title: A large dump that fails leaks its output buffer
    report: https://github.com/ultrajson/ultrajson/commit/666d159db8183fb287b3f3d38b2d1787fee19440
    fix: https://github.com/ultrajson/ultrajson/commit/666d159db8183fb287b3f3d38b2d1787fee19440
    cause: the enlarged output buffer is not freed after an error
    finding: ujson 1.35 is clean here because it encodes any object by its attributes, so this dump does not fail.
    budget: 8
    bisect:
      package: ujson
      range: "<=5.7.0"
      expect: {last_clean: 1.35, first_bad: 2.0.0, last_bad: 5.3.0, first_fixed: 5.4.0}
    environments:
      leaking: {python: "3.10", requirements: ujson==5.3.0, expect: leak}
      fixed: {python: "3.10", requirements: ujson==5.4.0, expect: [flat, bounded]}

  orjson-default-traceback:
    title: An exception raised in default leaks its traceback
    report: https://github.com/ijl/orjson/blob/HEAD/CHANGELOG.md
    fix: https://github.com/ijl/orjson/commit/4550226901534ab92e27db48fa91bba9eba566a4
    cause: the chained exception's traceback is never released
    budget: 8
    bisect:
      package: orjson
      range: ">=3.8,<=3.9.5"
      expect: {last_clean: 3.8.11, first_bad: 3.8.12, last_bad: 3.9.0, first_fixed: 3.9.1}
    environments:
      leaking: {python: "3.11", requirements: orjson==3.9.0, expect: leak}
      fixed: {python: "3.11", requirements: orjson==3.9.1, expect: [flat, bounded]}

  rapidjson-invalid-json:
    title: Loading invalid JSON leaks what was parsed so far
    report: https://github.com/python-rapidjson/python-rapidjson/issues/148
    fix: https://github.com/python-rapidjson/python-rapidjson/commit/d15ffc743a2b9aedebd39b3d5cb7bb031be9cfba
    cause: containers still open at the error are never released
    budget: 8
    bisect:
      package: python-rapidjson
      range: "<=1.4"
      expect: {last_clean: 0.1.0, first_bad: 0.2.2, last_bad: 0.9.3, first_fixed: 0.9.4}
    environments:
      leaking: {python: "3.9", requirements: python-rapidjson==0.9.3, expect: leak}
      fixed: {python: "3.9", requirements: python-rapidjson==0.9.4, expect: [flat, bounded]}

  pygame-distance-to:
    title: Vector2.distance_to keeps the sequence that it is given
    report: https://github.com/pygame/pygame/issues/3721
    fix: https://github.com/pygame/pygame/pull/3532
    cause: the result of PySequence_Fast is never released
    topic: rl
    finding: The fix was merged three months before 2.1.3 came out, yet that release has the leak.
    variables: {SDL_VIDEODRIVER: dummy}
    budget: 8
    bisect:
      package: pygame
      range: ">=2.0.3,<=2.5.2"
      expect: {last_clean: 2.1.2, first_bad: 2.1.3, last_bad: 2.1.3, first_fixed: 2.2.0}
    environments:
      leaking: {python: "3.11", requirements: pygame==2.1.3, expect: leak}
      fixed: {python: "3.11", requirements: pygame==2.2.0, expect: [flat, bounded]}

  optree-iter-predicate:
    title: A cycle through tree_iter's predicate is never collected
    report: https://github.com/metaopt/optree/pull/290
    fix: https://github.com/metaopt/optree/pull/290
    cause: the iterator hides its is_leaf predicate from the collector
    topic: ml
    budget: 8
    bisect:
      package: optree
      range: ">=0.10.0,<=0.20.0"
      expect: {first_bad: 0.11.0, last_bad: 0.19.1, first_fixed: 0.20.0}
    environments:
      leaking: {python: "3.11", requirements: optree==0.19.1, expect: leak}
      fixed: {python: "3.11", requirements: optree==0.20.0, expect: [flat, bounded]}

  pettingzoo-waterworld:
    title: Waterworld keeps the collision handlers of every episode
    report: https://github.com/Farama-Foundation/PettingZoo/pull/1218
    fix: https://github.com/Farama-Foundation/PettingZoo/pull/1218
    cause: each reset appends to a list of handlers that is never cleared
    topic: rl
    finding: The first tag in the repository that holds the fix is 1.25.0, but release 1.24.4 on PyPI is already clean.
    slow: true
    python: "3.10"
    requirements: [pygame==2.1.3, pymunk==6.4.0, scipy==1.10.1, numpy==1.23.5]
    variables: {SDL_VIDEODRIVER: dummy, OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: pettingzoo
      range: ">=1.21.0,<=1.25.0"
      expect: {first_bad: 1.22.0, last_bad: 1.24.3, first_fixed: 1.24.4}
    environments:
      leaking: {requirements: pettingzoo==1.24.3, expect: leak}
      fixed: {requirements: pettingzoo==1.24.4, expect: [flat, bounded]}

  msgspec-struct-fields:
    title: Decoding JSON into a Struct leaks every field's value
    report: https://github.com/jcrist/msgspec/pull/312
    fix: https://github.com/jcrist/msgspec/pull/312
    cause: each decoded value gets a reference too many
    budget: 8
    bisect:
      package: msgspec
      range: ">=0.9,<=0.15.1"
      expect: {last_clean: 0.12.0, first_bad: 0.13.0, last_bad: 0.13.0, first_fixed: 0.13.1}
    environments:
      leaking: {python: "3.11", requirements: msgspec==0.13.0, expect: leak}
      fixed: {python: "3.11", requirements: msgspec==0.13.1, expect: [flat, bounded]}

  lightning-debugger:
    title: Lightning records an event for every backward pass
    report: https://github.com/Lightning-AI/pytorch-lightning/pull/7875
    fix: https://github.com/Lightning-AI/pytorch-lightning/pull/7875
    cause: a debugger that is switched off still appends to its list of events
    topic: ml
    slow: true
    python: "3.8"
    requirements: [torch==1.8.1]
    variables: {OMP_NUM_THREADS: 1}
    budget: 12
    bisect:
      package: pytorch-lightning
      range: ">=0.8.5,<=1.4.2"
      expect: {last_clean: 0.10.0, first_bad: 1.0.0, last_bad: 1.3.8, first_fixed: 1.4.0}
    environments:
      leaking: {requirements: pytorch-lightning==1.3.8, expect: leak}
      fixed: {requirements: pytorch-lightning==1.4.0, expect: [flat, bounded]}

  torchmetrics-update:
    title: Updating a metric keeps the autograd graph of every batch
    report: https://github.com/Lightning-AI/torchmetrics/pull/902
    fix: https://github.com/Lightning-AI/torchmetrics/pull/902
    cause: the running sum is updated with autograd on
    topic: ml
    slow: true
    python: "3.8"
    requirements: [torch==1.8.1]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: torchmetrics
      range: "<=0.8.2"
      expect: {first_bad: 0.2.0, last_bad: 0.7.2, first_fixed: 0.7.3}
    environments:
      leaking: {requirements: torchmetrics==0.7.2, expect: leak}
      fixed: {requirements: torchmetrics==0.7.3, expect: [flat, bounded]}

  pandas-rolling-max:
    title: A rolling maximum leaks in two separate runs of pandas releases
    report: https://github.com/pandas-dev/pandas/issues/25893
    fix: https://github.com/pandas-dev/pandas/pull/25926
    cause: arrays passed between Cython functions are never released
    python: "3.7"
    budget: 8
    bisect:
      package: pandas
      range: ">=0.23.0,<=1.1.0"
      all: true
      expect:
        - {last_clean: 0.23.4, first_bad: 0.24.0, last_bad: 0.24.2, first_fixed: 0.25.0}
        - {last_clean: 0.25.3, first_bad: 1.0.0, last_bad: 1.0.3, first_fixed: 1.0.4}
    environments:
      leaking: {requirements: pandas==1.0.3, expect: leak}
      fixed: {requirements: pandas==1.0.4, expect: [flat, bounded]}

  pillow-webp:
    title: Loading a WebP image leaks its pixels
    report: https://github.com/python-pillow/Pillow/pull/2974
    fix: https://github.com/python-pillow/Pillow/commit/0da68dee98d035f398c8241110e749cc2befdae5
    cause: the decoded frame is returned with one reference too many
    finding: >-
      5.1.0 frees the pixels. A second, much smaller leak stays until 12.2.0, which frees the decoder object itself.
    budget: 8
    bisect:
      package: pillow
      range: ">=4.0.0,<=12.2.0"
      expect: {last_clean: 4.3.0, first_bad: 5.0.0, last_bad: 12.1.1, first_fixed: 12.2.0}
    environments:
      before: {python: "3.6", requirements: pillow==4.3.0, expect: [flat, bounded]}
      leaking: {python: "3.6", requirements: pillow==5.0.0, expect: {verdicts: leak, min_rate: 4000}}
      pixels-freed: {python: "3.6", requirements: pillow==5.1.0, expect: {verdicts: leak, max_rate: 200}}
      years-later: {python: "3.12", requirements: pillow==12.1.1, expect: {verdicts: leak, max_rate: 200}}
      fixed: {python: "3.12", requirements: pillow==12.2.0, expect: [flat, bounded]}

  shapely-nearest-points:
    title: nearest_points leaks on every call
    report: https://github.com/shapely/shapely/issues/1098
    fix: https://github.com/shapely/shapely/commit/7a63b457181c94bf65e22927cf967338d29c85c6
    cause: the coordinate sequence from GEOS is never destroyed
    budget: 8
    bisect:
      package: shapely
      range: ">=1.5.17,<=2.0.1"
      expect: {first_bad: 1.6.0, last_bad: 1.8.1.post1, first_fixed: 1.8.2}
    environments:
      leaking: {python: "3.10", requirements: shapely==1.8.1.post1, expect: leak}
      fixed: {python: "3.10", requirements: shapely==1.8.2, expect: [flat, bounded]}

  pyproj-to-authority:
    title: Asking a CRS for its EPSG code leaks
    report: https://github.com/pyproj4/pyproj/pull/1178
    fix: https://github.com/pyproj4/pyproj/commit/74cd9e75376e9bc75149caec6ad30a4d171e78f6
    cause: the PROJ object of each match is never destroyed
    budget: 8
    bisect:
      package: pyproj
      range: ">=2.0.0,<=3.6.1"
      expect: {last_clean: 3.1.0, first_bad: 3.2.0, last_bad: 3.4.0, first_fixed: 3.4.1}
    environments:
      leaking: {python: "3.11", requirements: pyproj==3.4.0, expect: leak}
      fixed: {python: "3.11", requirements: pyproj==3.4.1, expect: [flat, bounded]}

  faiss-selector:
    title: An ID selector assigned to SearchParameters is never freed
    report: https://github.com/facebookresearch/faiss/issues/2996
    fix: https://github.com/facebookresearch/faiss/pull/5208
    cause: the setter takes ownership from Python, and C++ only borrows the selector
    topic: ml
    slow: true
    python: "3.11"
    requirements: [numpy]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: faiss-cpu
      range: ">=1.7.2,<=1.16.1"
      expect: {first_bad: 1.7.3, last_bad: 1.13.2, first_fixed: 1.14.2}
    environments:
      leaking: {requirements: faiss-cpu==1.13.2, expect: leak}
      fixed: {requirements: faiss-cpu==1.14.2, expect: [flat, bounded]}

  sklearn-mae-tree:
    title: Fitting a decision tree by mean absolute error leaks
    report: https://github.com/scikit-learn/scikit-learn/issues/7811
    fix: https://github.com/scikit-learn/scikit-learn/pull/8002
    cause: the criterion's buffers are allocated anew and the earlier ones are lost
    topic: ml
    slow: true
    python: "3.6"
    requirements: [numpy==1.13.3, scipy==0.19.1]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: scikit-learn
      range: ">=0.18,<=0.20.4"
      expect: {first_bad: 0.18.1, last_bad: 0.18.2, first_fixed: 0.19.0}
    environments:
      leaking: {requirements: scikit-learn==0.18.2, expect: leak}
      fixed: {requirements: scikit-learn==0.19.0, expect: [flat, bounded]}

  not-tokenizers-cache:
    title: A tokenizer that grows with every new text is no leak
    report: https://github.com/huggingface/tokenizers/issues/1539
    cause: a cache of 10,000 words fills
    topic: ml
    finding: >-
      No leak: the BPE model caches the tokens of 10,000 words, and growth stops when that is full. The cache is
      limited by count and not by size, so the report's very long texts exhaust memory first.
    advice: Pass a smaller `cache_capacity` to BPE, or split the text into words with a pre-tokenizer.
    python: "3.11"
    without: [huggingface-hub]
    variables: {TOKENIZERS_PARALLELISM: false}
    budget: 15
    bisect:
      package: tokenizers
      range: ">=0.15.2,<=0.19.1"
      expect: []
    environments:
      reported: {requirements: tokenizers==0.19.1, expect: bounded}

  cbor2-long-strings:
    title: Decoding a string longer than 64 KiB leaks
    report: https://github.com/agronholm/cbor2/pull/290
    fix: https://github.com/agronholm/cbor2/pull/290
    cause: the partial string is not released when a chunk is appended
    budget: 8
    bisect:
      package: cbor2
      range: ">=5.4,<=6.1.4"
      expect: {last_clean: 5.5.1, first_bad: 5.6.0, last_bad: 5.8.0, first_fixed: 5.9.0}
    environments:
      leaking: {python: "3.11", requirements: cbor2==5.8.0, expect: leak}
      fixed: {python: "3.11", requirements: cbor2==5.9.0, expect: [flat, bounded]}

  pybullet-jacobian:
    title: calculateJacobian leaks both of its matrices
    report: https://github.com/bulletphysics/bullet3/issues/2909
    fix: https://github.com/bulletphysics/bullet3/commit/16efd7b28847e1cbce92ffbeb039a5bfa035582c
    cause: two inner variables shadow the pointers that are freed
    topic: rl
    slow: true
    requirements: [numpy]
    budget: 8
    bisect:
      package: pybullet
      range: ">=2.6.4,<=3.0.4"
      wheels_only: true
      expect: {first_bad: 2.6.5, last_bad: 2.8.6, first_fixed: 2.8.7}
    environments:
      leaking: {python: "3.8", requirements: pybullet==2.8.6, expect: leak}
      fixed: {python: "3.8", requirements: pybullet==2.8.7, expect: [flat, bounded]}

  gym-bipedal-reset:
    title: Resetting BipedalWalker leaks its terrain's shapes
    report: https://github.com/openai/gym/issues/980
    fix: https://github.com/openai/gym/commit/3b80f418a77141599e421a42f845694ec4d4798e
    cause: Box2D does not free the new fixture definition of each body
    topic: rl
    finding: The fix first carries the version number 0.10.6, but the next release on the index after 0.10.5 is 0.10.8.
    slow: true
    python: "3.6"
    requirements: [Box2D==2.3.10, numpy==1.19.5]
    budget: 8
    bisect:
      package: gym
      range: ">=0.7.0,<=0.10.11"
      newer: false  # gym has since dropped this version of the environment
      expect: {first_bad: 0.7.4, last_bad: 0.10.5, first_fixed: 0.10.8}
    environments:
      leaking: {requirements: gym==0.10.5, expect: leak}
      fixed: {requirements: gym==0.10.8, expect: [flat, bounded]}

  pillow-font-size:
    title: Measuring text with a font leaks
    report: https://github.com/python-pillow/Pillow/issues/2629
    fix: https://github.com/python-pillow/Pillow/pull/2634
    cause: the encoded copy of the text is never released
    finding: >-
      The changelog dates the font leaks to 4.2.0, but that of the bitmap font is in the oldest release with a wheel.
    python: "3.6"
    budget: 8
    bisect:
      package: pillow
      range: ">=3.3.0,<=5.2.0"
      expect: {first_bad: 3.3.2, last_bad: 4.2.1, first_fixed: 4.3.0}
    environments:
      leaking: {requirements: pillow==4.2.1, expect: leak}
      fixed: {requirements: pillow==4.3.0, expect: [flat, bounded]}

  lightgbm-refit:
    title: Fitting and dropping LightGBM models in a loop leaks
    report: https://github.com/lightgbm-org/LightGBM/issues/839
    fix: https://github.com/lightgbm-org/LightGBM/pull/840
    cause: a native booster is replaced without being freed
    topic: ml
    slow: true
    python: "3.6"
    requirements: [numpy==1.13.3, scipy==0.19.1, scikit-learn==0.19.0]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: lightgbm
      range: "<=2.0.12"
      expect: {last_clean: 2.0.4, first_bad: 2.0.5, last_bad: 2.0.5, first_fixed: 2.0.6}
    environments:
      leaking: {requirements: lightgbm==2.0.5, expect: leak}
      fixed: {requirements: lightgbm==2.0.6, expect: [flat, bounded]}

  av-frame-opaque:
    title: Attaching an object to a frame leaks
    report: https://github.com/PyAV-Org/PyAV/commit/75e6854648a89b4038cc6e8e1790406a7af94f23
    fix: https://github.com/PyAV-Org/PyAV/commit/75e6854648a89b4038cc6e8e1790406a7af94f23
    cause: the buffer that holds the object's key is never freed
    python: "3.12"
    budget: 8
    bisect:
      package: av
      range: ">=13.0.0,<=18.1.0"
      expect: {last_clean: 15.0.0, first_bad: 15.1.0, last_bad: 17.0.1, first_fixed: 17.1.0}
    environments:
      leaking: {requirements: av==17.0.1, expect: leak}
      fixed: {requirements: av==17.1.0, expect: [flat, bounded]}

  bottleneck-big-endian:
    title: A reduction keeps every big-endian array
    report: https://github.com/pydata/bottleneck/blob/HEAD/RELEASE.rst
    fix: https://github.com/pydata/bottleneck/commit/5e9ee063f523c0a5060c507208e9c33ff916894e
    cause: the path to the slow fallback never releases the array
    python: "3.7"
    budget: 8
    bisect:
      package: bottleneck
      range: ">=1.2.1,<=1.3.7"
      expect: {last_clean: 1.2.1, first_bad: 1.3.0, last_bad: 1.3.3, first_fixed: 1.3.4}
    environments:
      leaking: {requirements: bottleneck==1.3.3, expect: leak}
      fixed: {requirements: bottleneck==1.3.4, expect: [flat, bounded]}

  shapely-buffer:
    title: Buffering a geometry leaks its parameters
    report: https://github.com/shapely/shapely/pull/1440
    fix: https://github.com/shapely/shapely/commit/5912adf511f76c073193aed2ca6eb5a64f21dc68
    cause: the GEOS object for the parameters is never destroyed
    budget: 8
    bisect:
      package: shapely
      range: ">=1.5.17,<=2.0.1"
      expect: {last_clean: 1.6.4.post2, first_bad: 1.7.0, last_bad: 1.8.2, first_fixed: 1.8.3}
    environments:
      leaking: {python: "3.10", requirements: shapely==1.8.2, expect: leak}
      fixed: {python: "3.10", requirements: shapely==1.8.3, expect: [flat, bounded]}

  pillow-arrow-export:
    title: Exporting a colour image to Arrow keeps the image
    report: https://github.com/python-pillow/Pillow/pull/8954
    fix: https://github.com/python-pillow/Pillow/commit/74ab5ac4cda564714545eee52ab789d4bddf1516
    cause: the parent array never releases its reference to the pixels
    finding: The leak came with the Arrow export itself, which older releases lack.
    python: "3.12"
    budget: 8
    bisect:
      package: pillow
      range: ">=11.1.0,<=12.1.0"
      expect: {first_bad: 11.2.1, last_bad: 11.2.1, first_fixed: 11.3.0}
    environments:
      leaking: {requirements: pillow==11.2.1, expect: leak}
      fixed: {requirements: pillow==11.3.0, expect: [flat, bounded]}

  numpy-reduce-out:
    title: A reduction keeps the array that it is given as out
    report: https://github.com/numpy/numpy/pull/29358
    fix: https://github.com/numpy/numpy/pull/29414
    cause: the reference to the output array is never released
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: numpy
      range: ">=2.0.0,<=2.3.5"
      expect: {last_clean: 2.2.6, first_bad: 2.3.0, last_bad: 2.3.1, first_fixed: 2.3.2}
    environments:
      leaking: {requirements: numpy==2.3.1, expect: leak}
      fixed: {requirements: numpy==2.3.2, expect: [flat, bounded]}

  numpy-datetime-hash:
    title: Hashing a datetime64 leaks
    report: https://github.com/numpy/numpy/pull/29411
    fix: https://github.com/numpy/numpy/pull/29437
    cause: a dtype made for each hash is never released
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: numpy
      range: ">=2.0.0,<=2.3.5"
      expect: {last_clean: 2.1.3, first_bad: 2.2.0, last_bad: 2.3.1, first_fixed: 2.3.2}
    environments:
      leaking: {requirements: numpy==2.3.1, expect: leak}
      fixed: {requirements: numpy==2.3.2, expect: [flat, bounded]}

  scipy-cdist:
    title: cdist keeps the arrays that it is given
    report: https://github.com/scipy/scipy/issues/14382
    fix: https://github.com/scipy/scipy/pull/14384
    cause: the wrapper borrows a reference that it already owns
    slow: true
    python: "3.8"
    budget: 8
    bisect:
      package: scipy
      range: ">=1.5.4,<=1.8.1"
      expect: {last_clean: 1.6.3, first_bad: 1.7.0, last_bad: 1.7.0, first_fixed: 1.7.1}
    environments:
      leaking: {requirements: scipy==1.7.0, expect: leak}
      fixed: {requirements: scipy==1.7.1, expect: [flat, bounded]}

  scipy-quad:
    title: integrate.quad leaks as it evaluates the integrand
    report: https://github.com/scipy/scipy/issues/7214
    fix: https://github.com/scipy/scipy/pull/7216
    cause: a reference taken for the call of the integrand is never released
    slow: true
    python: "3.6"
    requirements: [numpy==1.13.3]
    budget: 8
    bisect:
      package: scipy
      range: ">=0.18.0,<=1.1.0"
      expect: {last_clean: 0.18.1, first_bad: 0.19.0, last_bad: 0.19.0, first_fixed: 0.19.1}
    environments:
      leaking: {requirements: scipy==0.19.0, expect: leak}
      fixed: {requirements: scipy==0.19.1, expect: [flat, bounded]}

  awkward-parameters:
    title: Reading the parameters of an Awkward array leaks
    report: https://github.com/scikit-hep/awkward/issues/2310
    fix: https://github.com/scikit-hep/awkward/pull/2311
    cause: strings decoded by the bindings are never released
    finding: >-
      The leak is as old as 1.0.0. The 0.x releases are another library, without these bindings.
    python: "3.8"
    budget: 8
    bisect:
      package: awkward
      range: ">=1.0.0,<=1.10.5"
      expect: {first_bad: 1.0.0, last_bad: 1.10.2, first_fixed: 1.10.3}
    environments:
      leaking: {requirements: awkward==1.10.2, expect: leak}
      fixed: {requirements: awkward==1.10.3, expect: [flat, bounded]}

  pyarrow-dicts:
    title: Building an Arrow array from dicts keeps their contents
    report: https://github.com/apache/arrow/issues/37989
    fix: https://github.com/apache/arrow/pull/40412
    cause: references to a dict's items are never released
    slow: true
    python: "3.8"
    budget: 8
    bisect:
      package: pyarrow
      range: ">=1.0.0,<=17.0.0"
      expect: {last_clean: 1.0.1, first_bad: 2.0.0, last_bad: 15.0.2, first_fixed: 16.0.0}
    environments:
      leaking: {requirements: pyarrow==15.0.2, expect: leak}
      fixed: {requirements: pyarrow==16.0.0, expect: [flat, bounded]}

  pyglet-doomed-buffers:
    title: With one window, dropped OpenGL buffers are never deleted
    report: https://github.com/pyglet/pyglet/issues/178
    fix: https://github.com/pyglet/pyglet/commit/cc10cb71b7809947cacf0c66c9c2d77bef2b34bf
    cause: the event loop skips the context switch that deletes dropped buffers
    topic: rl
    slow: true
    system: [{command: Xvfb, install: apt-get install xvfb}, {library: GL, install: apt-get install libgl1 libgl1-mesa-dri}, {library: GLU, install: apt-get install libglu1-mesa}]
    python: "3.8"
    variables: {LP_NUM_THREADS: 0}
    budget: 8
    bisect:
      package: pyglet
      range: ">=1.4.9,<=1.5.7"
      expect: {last_clean: 1.5.0, first_bad: 1.5.1, last_bad: 1.5.2, first_fixed: 1.5.3}
    environments:
      leaking: {requirements: pyglet==1.5.2, expect: leak}
      fixed: {requirements: pyglet==1.5.3, expect: [flat, bounded]}

  not-mujoco-data-list:
    title: Dropping a list of MjData is no leak
    report: https://github.com/google-deepmind/mujoco/issues/1518
    cause: what stays resident is reused by the next list
    topic: rl
    finding: >-
      No leak: memory levels off as lists are made and dropped, though it does not fall after one del.
    advice: Judge by growth over many rounds, and reuse the objects with mj_resetData instead of making new ones.
    slow: true
    python: "3.10"
    budget: 8
    bisect:
      package: mujoco
      range: ">=3.1.2,<=3.1.4"
      expect: []
    environments:
      reported: {requirements: mujoco==3.1.3, expect: [flat, bounded]}

  pybullet-ik-targets:
    title: Inverse kinematics for several links leaks its targets
    report: https://github.com/bulletphysics/bullet3/issues/3228
    fix: https://github.com/bulletphysics/bullet3/commit/10020baa71d9f63251c26395c60b8e0459659789
    cause: the arrays of target positions and link indices are never freed
    topic: rl
    finding: >-
      The fix frees only the C arrays. After it, the call still keeps the Python lists that it is given, so the
      script reuses its lists.
    slow: true
    requirements: [numpy]
    budget: 8
    bisect:
      package: pybullet
      range: ">=2.6.4,<=3.1.4"
      wheels_only: true
      expect: {first_bad: 2.6.5, last_bad: 3.0.8, first_fixed: 3.0.9}
    environments:
      leaking: {python: "3.9", requirements: pybullet==3.0.8, expect: leak}
      fixed: {python: "3.9", requirements: pybullet==3.0.9, expect: [flat, bounded]}

  keras-clear-session:
    title: Keras's clear_session keeps every graph
    report: https://github.com/keras-team/keras/pull/6037
    fix: https://github.com/keras-team/keras/pull/6037
    cause: a global dict of learning phases is keyed by graph and never emptied
    topic: ml
    slow: true
    python: "3.6"
    requirements: [tensorflow==1.0.1, numpy==1.13.3, scipy==0.19.1, pyyaml==5.4.1, protobuf==3.3.0]
    without: [theano]
    variables: {OMP_NUM_THREADS: 1, KERAS_BACKEND: tensorflow}
    budget: 10
    bisect:
      package: keras
      range: ">=1.1.0,<=2.0.6"
      newer: false  # its TensorFlow 1.0 runs under no recent Keras
      expect: {last_clean: 1.1.1, first_bad: 1.1.2, last_bad: 2.0.2, first_fixed: 2.0.3}
    environments:
      leaking: {requirements: keras==2.0.2, expect: leak}
      fixed: {requirements: keras==2.0.3, budget: 40, expect: [flat, bounded]}

  spacy-parser:
    title: spaCy's parser and entity recogniser leak on every batch
    report: https://github.com/explosion/spaCy/issues/3618
    fix: https://github.com/explosion/spaCy/pull/4486
    cause: the buffers for the network's activations are never freed
    topic: ml
    finding: The fix came in 2.2.2 and was backported to 2.1.9, so there are two windows.
    slow: true
    python: "3.7"
    variables: {OMP_NUM_THREADS: 1}
    budget: 10
    bisect:
      package: spacy
      range: ">=2.0.16,<=2.2.4"
      wheels_only: true
      all: true
      expect:
        - {last_clean: 2.0.16, first_bad: 2.1.0, last_bad: 2.1.8, first_fixed: 2.1.9}
        - {last_clean: 2.1.9, first_bad: 2.2.0, last_bad: 2.2.1, first_fixed: 2.2.2}
    environments:
      leaking: {requirements: spacy==2.2.1, expect: leak}
      fixed: {requirements: spacy==2.2.2, expect: [flat, bounded]}

  jax-deep-stack:
    title: Using JAX from deep in the call stack keeps the callers' frames
    report: https://github.com/jax-ml/jax/issues/30930
    fix: https://github.com/jax-ml/jax/commit/a56a38ba8922bdf3bc890671e220cf195b168b0a
    cause: the frame at which a recorded traceback is cut off is never released
    topic: ml
    slow: true
    python: "3.11"
    requirements: [jax, numpy==2.2.6, scipy==1.15.3]
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: jaxlib
      range: ">=0.5.3,<=0.8.0"
      expect: {last_clean: 0.6.1, first_bad: 0.6.2, last_bad: 0.7.0, first_fixed: 0.7.1}
    environments:
      leaking: {requirements: jaxlib==0.7.0, expect: leak}
      fixed: {requirements: jaxlib==0.7.1, expect: [flat, bounded]}

  zstandard-partial-read:
    title: A stream reader that is closed early leaks its input
    report: https://github.com/indygreg/python-zstandard/issues/116
    fix: https://github.com/indygreg/python-zstandard/commit/35af547edf3b3410ba249d999950bf6986bc74f7
    cause: the last chunk read from the source is not released with the reader
    finding: The stream reader came with 0.9.0, so the leak is as old as the feature.
    budget: 8
    bisect:
      package: zstandard
      range: ">=0.8,<=0.17.0"
      expect: {first_bad: 0.9.0, last_bad: 0.14.1, first_fixed: 0.15.0}
    environments:
      leaking: {python: "3.9", requirements: zstandard==0.14.1, expect: leak}
      fixed: {python: "3.9", requirements: zstandard==0.15.0, expect: [flat, bounded]}

  rasterio-memory-file:
    title: A closed MemoryFile is not wholly freed
    report: https://github.com/rasterio/rasterio/issues/1953
    fix: https://github.com/rasterio/rasterio/commit/55df3c7890f3626979db66f6a96a77ece31ecef2
    cause: closing removes the wrong path of the in-memory file system
    finding: 1.1.6 closed the report by freeing the data, but the empty folder of each file stayed until 1.3.5.
    slow: true
    python: "3.8"
    budget: 8
    bisect:
      package: rasterio
      range: ">=1.1.1,<=1.3.7"
      expect: {last_clean: 1.1.4, first_bad: 1.1.5, last_bad: 1.3.4, first_fixed: 1.3.5}
    environments:
      leaking: {requirements: rasterio==1.3.4, expect: leak}
      fixed: {requirements: rasterio==1.3.5, expect: [flat, bounded]}

  uvicorn-health-check:
    title: Each TCP health check leaves a socket open in uvicorn
    report: https://github.com/Kludex/uvicorn/issues/1226
    fix: https://github.com/Kludex/uvicorn/pull/1332
    cause: a connection that ends without data is never closed
    python: "3.8"
    requirements: [httptools, uvloop]
    budget: 8
    bisect:
      package: uvicorn
      range: ">=0.13.0,<=0.17.6"
      expect: {last_clean: 0.13.4, first_bad: 0.14.0, last_bad: 0.17.0.post1, first_fixed: 0.17.1, resource: fds}
    environments:
      leaking: {requirements: uvicorn==0.17.0.post1, expect: {verdicts: leak, resource: fds}}
      fixed: {requirements: uvicorn==0.17.1, budget: 32, expect: [flat, bounded]}

  python-asyncio-wait:
    title: asyncio.wait keeps tasks that raced a long-lived future
    report: https://github.com/python/cpython/issues/152569
    fix: https://github.com/python/cpython/pull/152585
    cause: the waiting task stays in the await graph of futures that are still pending
    slow: true
    budget: 8
    bisect:
      package: python
      range: ">=3.13.13,<=3.14.8"
      expect: {last_clean: 3.13.16, first_bad: 3.14.0, last_bad: 3.14.6, first_fixed: 3.14.7}
    environments:
      leaking: {python: "3.14.6", expect: leak}
      fixed: {python: "3.14.7", expect: [flat, bounded]}

  pybullet-visual-shapes:
    title: Visual shapes outlive resetSimulation
    report: https://github.com/bulletphysics/bullet3/commit/a899725cc699354765dda47398e039e7bd58bfb4
    fix: https://github.com/bulletphysics/bullet3/commit/a899725cc699354765dda47398e039e7bd58bfb4
    cause: the reset leaves out the pool of visual shapes
    topic: rl
    slow: true
    requirements: [numpy]
    budget: 8
    bisect:
      package: pybullet
      range: ">=2.6.4,<=3.2.7"
      wheels_only: true
      expect: {first_bad: 2.6.5, last_bad: 3.2.1, first_fixed: 3.2.4}
    environments:
      leaking: {python: "3.9", requirements: pybullet==3.2.1, expect: leak}
      fixed: {python: "3.9", requirements: pybullet==3.2.4, expect: [flat, bounded]}

  trio-limiter-cancel:
    title: A CapacityLimiter keeps tasks that were cancelled while waiting
    report: https://github.com/python-trio/trio/issues/548
    fix: https://github.com/python-trio/trio/pull/576
    cause: a cancelled task stays among the pending borrowers
    finding: The leak is as old as CapacityLimiter, which trio 0.1.0 does not have.
    python: "3.6"
    budget: 8
    bisect:
      package: trio
      range: "<=0.9.0"
      expect: {first_bad: 0.2.0, last_bad: 0.5.0, first_fixed: 0.6.0}
    environments:
      leaking: {requirements: trio==0.5.0, expect: leak}
      fixed: {requirements: trio==0.6.0, expect: [flat, bounded]}

  lz4-corrupt-frame:
    title: Decompressing a damaged frame leaks the output buffer
    report: https://github.com/python-lz4/python-lz4/issues/247
    fix: https://github.com/python-lz4/python-lz4/pull/255
    cause: the output buffer is not freed after an error
    budget: 8
    bisect:
      package: lz4
      range: ">=0.10,<=4.3.2"
      expect: {last_clean: 0.11.1, first_bad: 0.12.0, last_bad: 4.0.1, first_fixed: 4.0.2}
    environments:
      leaking: {python: "3.10", requirements: lz4==4.0.1, expect: leak}
      fixed: {python: "3.10", requirements: lz4==4.0.2, expect: [flat, bounded]}

  ijson-array-prefix:
    title: Streaming JSON leaks a prefix for every array
    report: https://github.com/ICRAR/ijson/issues/28
    fix: https://github.com/ICRAR/ijson/commit/80da1dc527b3d3f9a368d3b52d65f8e6ffde6ec8
    cause: the path made at the start of an array is never released
    budget: 8
    bisect:
      package: ijson
      range: ">=2.5,<=3.1.4"
      expect: {last_clean: 2.6.1, first_bad: 3.0, last_bad: 3.0.1, first_fixed: 3.0.2}
    environments:
      leaking: {python: "3.8", requirements: ijson==3.0.1, expect: leak}
      fixed: {python: "3.8", requirements: ijson==3.0.2, expect: [flat, bounded]}

  ciso8601-fromutc:
    title: Converting a time to a parsed offset leaks a timedelta
    report: https://github.com/closeio/ciso8601/pull/172
    fix: https://github.com/closeio/ciso8601/pull/172
    cause: the offset made in fromutc() is never released
    finding: In 2.2.0 the conversion raises an error, so that release cannot be judged.
    requirements: [pytz]
    budget: 8
    bisect:
      package: ciso8601
      range: ">=2.0,<=2.3.3"
      expect: {last_clean: 2.1.3, first_bad: 2.3.0, last_bad: 2.3.2, first_fixed: 2.3.3}
    environments:
      leaking: {python: "3.11", requirements: ciso8601==2.3.2, expect: leak}
      fixed: {python: "3.11", requirements: ciso8601==2.3.3, expect: [flat, bounded]}

  anyio-root-task:
    title: anyio.run keeps its loop and result once a worker thread was used
    report: https://github.com/agronholm/anyio/issues/1203
    fix: https://github.com/agronholm/anyio/pull/1211
    cause: the cached root task refers to the loop that is its weak key
    budget: 8
    bisect:
      package: anyio
      range: ">=3.0.0,<=4.16.0"
      expect: {last_clean: 3.0.0, first_bad: 3.0.1, last_bad: 4.14.2, first_fixed: 4.15.0}
    environments:
      leaking: {python: "3.11", requirements: anyio==4.14.2, expect: leak}
      fixed: {python: "3.11", requirements: anyio==4.15.0, expect: [flat, bounded]}

  mmh3-hash-from-buffer:
    title: Every object hashed with hash_from_buffer stays alive
    report: https://github.com/hajimes/mmh3/pull/75
    fix: https://github.com/hajimes/mmh3/pull/75
    cause: the buffer view is never released
    finding: hash_from_buffer came with 2.5, so the leak is as old as the function.
    budget: 8
    bisect:
      package: mmh3
      range: ">=2.4,<=5.2.1"
      expect: {first_bad: 2.5, last_bad: 4.1.0, first_fixed: 5.0.0}
    environments:
      leaking: {python: "3.11", requirements: mmh3==4.1.0, expect: leak}
      fixed: {python: "3.11", requirements: mmh3==5.0.0, expect: [flat, bounded]}

  not-executor-threads:
    title: Threads that outlive their run_in_executor jobs are no leak
    report: https://github.com/python/cpython/issues/85628
    cause: the default executor keeps its workers, up to a maximum
    finding: "No leak: the threads belong to the loop's pool, which stops adding them at its maximum size."
    advice: To have fewer threads, give the loop a ThreadPoolExecutor with a smaller max_workers.
    budget: 8
    bisect:
      package: python
      range: ">=3.6,<=3.8"
      expect: []
    environments:
      reported: {python: "3.7", expect: [flat, bounded]}

  not-polars-parquet:
    title: Reading one Parquet file again and again is no leak
    report: https://github.com/pola-rs/polars/issues/21497
    cause: the allocator keeps freed pages and reuses them
    finding: >-
      No leak: memory rises over the first reads and then stays level. Upstream points to jemalloc,
      which returns freed pages only after a delay.
    advice: Judge by the level that a long run reaches, not by its first rounds, and leave room for it.
    slow: true
    python: "3.11"
    budget: 32
    bisect:
      package: polars
      range: ">=1.22.0,<=1.24.0"
      expect: []
    environments:
      reported: {requirements: polars==1.23.0, expect: [flat, bounded]}

  ormsgpack-aware-datetime:
    title: Packing a datetime with a time zone leaks its offset
    report: https://github.com/aviramha/ormsgpack/pull/22
    fix: https://github.com/aviramha/ormsgpack/pull/22
    cause: the result of utcoffset() is never released
    budget: 8
    bisect:
      package: ormsgpack
      range: "<=1.1.0"
      expect: {first_bad: 0.1.0, last_bad: 0.3.1, first_fixed: 0.3.2}
    environments:
      leaking: {python: "3.10", requirements: ormsgpack==0.3.1, expect: leak}
      fixed: {python: "3.10", requirements: ormsgpack==0.3.2, expect: [flat, bounded]}

  wrapt-unbound-call:
    title: Calling a decorated method through its class keeps the instance
    report: https://github.com/GrahamDumpleton/wrapt/blob/HEAD/docs/changes.rst
    fix: https://github.com/GrahamDumpleton/wrapt/commit/86f47b4d56002e3ca67864dc2a0021c5f96011a3
    cause: the C proxy that binds the instance has no destructor for its arguments
    python: "3.7"
    budget: 8
    bisect:
      package: wrapt
      range: ">=1.10.8,<=1.13.3"
      expect: {last_clean: 1.10.11, first_bad: 1.11.0, last_bad: 1.11.0, first_fixed: 1.11.1}
    environments:
      leaking: {requirements: wrapt==1.11.0, expect: leak}
      fixed: {requirements: wrapt==1.11.1, expect: [flat, bounded]}

  regex-best-match:
    title: A fuzzy search for the best match leaks
    report: https://github.com/mrabarnett/mrab-regex/issues/365
    fix: https://github.com/mrabarnett/mrab-regex/commit/2a0cb832d226204d13cc3d5eeda8455f51a28eba
    cause: the best match's list of changes is never freed
    finding: The search starts at the first Linux wheel; older releases were not compiled, and the leak may be older.
    budget: 8
    bisect:
      package: regex
      range: ">=2019.8.19,<=2020.6.8"
      wheels_only: true
      expect: {first_bad: 2019.11.1, last_bad: 2020.2.18, first_fixed: 2020.2.20}
    environments:
      leaking: {python: "3.8", requirements: regex==2020.2.18, expect: leak}
      fixed: {python: "3.8", requirements: regex==2020.2.20, expect: [flat, bounded]}

  msgspec-raw-copy:
    title: Copying a Raw message leaks the copy
    report: https://github.com/jcrist/msgspec/pull/709
    fix: https://github.com/jcrist/msgspec/pull/709
    cause: the copied bytes keep a reference too many
    finding: Raw came with 0.6.0, so the leak is as old as the type.
    budget: 8
    bisect:
      package: msgspec
      range: ">=0.5,<=0.21.1"
      expect: {first_bad: 0.6.0, last_bad: 0.18.6, first_fixed: 0.19.0}
    environments:
      leaking: {python: "3.11", requirements: msgspec==0.18.6, expect: leak}
      fixed: {python: "3.11", requirements: msgspec==0.19.0, expect: [flat, bounded]}

  lxml-xslt-write-output:
    title: Writing an XSLT result to a file object leaks a buffer
    report: https://github.com/lxml/lxml/blob/HEAD/CHANGES.txt
    fix: https://github.com/lxml/lxml/commit/4baad26fd9931b3a7da9fb23cfe2c47d513c7940
    cause: libxml2's output buffer is never closed
    finding: write_output() came with 4.0.0, so the leak is as old as the method.
    budget: 8
    bisect:
      package: lxml
      range: ">=3.8,<=4.4.2"
      expect: {first_bad: 4.0.0, last_bad: 4.3.2, first_fixed: 4.3.3}
    environments:
      leaking: {python: "3.7", requirements: lxml==4.3.2, expect: leak}
      fixed: {python: "3.7", requirements: lxml==4.3.3, expect: [flat, bounded]}

  simplejson-skipped-keys:
    title: Items dropped by skipkeys leak when keys are sorted
    report: https://github.com/simplejson/simplejson/issues/352
    fix: https://github.com/simplejson/simplejson/pull/358
    cause: the skipped item's tuple is never released
    finding: Releases before 3.17.2 have no Linux wheel and were not compiled, so the leak may be older.
    budget: 8
    bisect:
      package: simplejson
      range: ">=3.10,<=4.1.1"
      expect: {first_bad: 3.17.2, last_bad: 3.20.2, first_fixed: 4.0.0}
    environments:
      leaking: {python: "3.11", requirements: simplejson==3.20.2, expect: leak}
      fixed: {python: "3.11", requirements: simplejson==4.0.0, expect: [flat, bounded]}

  orjson-numpy-default:
    title: An array that orjson hands to default is never freed
    report: https://github.com/ijl/orjson/issues/422
    fix: https://github.com/ijl/orjson/commit/35119dd56207d187ae2946c48ce7ab5d3232d13b
    cause: the array's interface capsule is not released for an unsupported dtype
    slow: true
    requirements: [numpy]
    budget: 8
    bisect:
      package: orjson
      range: ">=2.4,<=3.9.10"
      expect: {last_clean: 3.4.6, first_bad: 3.4.7, last_bad: 3.9.5, first_fixed: 3.9.6}
    environments:
      leaking: {python: "3.11", requirements: orjson==3.9.5, expect: leak}
      fixed: {python: "3.11", requirements: orjson==3.9.6, expect: [flat, bounded]}

  torch-module-tracker:
    title: A forward pass under ModuleTracker is never freed
    report: https://github.com/pytorch/pytorch/pull/141960
    fix: https://github.com/pytorch/pytorch/pull/141960
    cause: the tracker's gradient hooks keep the graph alive
    topic: ml
    finding: The tracker is new in 2.4.0, so the leak is as old as the feature. Upstream showed it on a GPU.
    slow: true
    python: "3.11"
    requirements: numpy
    variables: {OMP_NUM_THREADS: 1}
    budget: 8
    bisect:
      package: torch
      range: ">=2.3.1,<=2.6.0"
      expect: {first_bad: 2.4.0, last_bad: 2.5.1, first_fixed: 2.6.0}
    environments:
      leaking: {requirements: torch==2.5.1, expect: leak}
      fixed: {requirements: torch==2.6.0, expect: [flat, bounded]}

  pyside6-byte-array:
    title: conda-forge's PySide6 keeps every QByteArray whose buffer was taken
    report: https://github.com/pyqtgraph/pyqtgraph/issues/3265
    fix: https://github.com/conda-forge/pyside2-feedstock/pull/256
    cause: without the limited API, the buffer protocol takes one reference too many
    library: pyside6
    finding: conda-forge's builds leak up to its first of 6.8.2. Its second does not, and neither does PyPI's wheel.
    advice: Use PyPI's wheel, or conda-forge's patched build.
    slow: true
    python: "3.11"
    budget: 8
    environments:
      pypi: {requirements: pyside6-essentials==6.8.2, expect: [flat, bounded]}
      leaking: {conda: "pyside6 ==6.8.2 py311*_0", expect: {verdicts: leak, min_rate: 8192}}
      rebuilt: {conda: "pyside6 ==6.8.2 py311*_1", expect: [flat, bounded]}

  av-audio-layout:
    title: An AudioLayout with its own order of channels leaks
    report: https://github.com/PyAV-Org/PyAV/commit/209388f57d640ff150e997ed3c11835db302a792
    fix: https://github.com/PyAV-Org/PyAV/commit/209388f57d640ff150e997ed3c11835db302a792
    cause: FFmpeg's map of the channels is never freed
    slow: true
    python: "3.12"
    budget: 8
    bisect:
      package: av
      range: ">=12.3.0,<=17.1.0"
      expect: {last_clean: 12.3.0, first_bad: 13.0.0, last_bad: 17.0.1, first_fixed: 17.1.0}
    environments:
      leaking: {requirements: av==17.0.1, expect: leak}
      fixed: {requirements: av==17.1.0, expect: [flat, bounded]}

  av-ffmpeg-error:
    title: Every error for a missing file leaks its message
    report: https://github.com/PyAV-Org/PyAV/commit/870dd7090bc30be2841163cab0c90e5ebd6b7f7b
    fix: https://github.com/PyAV-Org/PyAV/commit/870dd7090bc30be2841163cab0c90e5ebd6b7f7b
    cause: OSError's constructor overwrites attributes that were already set
    slow: true
    python: "3.12"
    budget: 8
    bisect:
      package: av
      range: ">=13.0.0,<=17.1.0"
      expect: {last_clean: 13.1.0, first_bad: 14.0.0, last_bad: 17.0.1, first_fixed: 17.1.0}
    environments:
      leaking: {requirements: av==17.0.1, expect: leak}
      fixed: {requirements: av==17.1.0, expect: [flat, bounded]}

  mujoco-failed-compile:
    title: A model that fails late in its compilation is never freed
    report: https://github.com/google-deepmind/mujoco/commit/e3ded23c6634712bf40dc1147fca1efd99bd6847
    fix: https://github.com/google-deepmind/mujoco/commit/e3ded23c6634712bf40dc1147fca1efd99bd6847
    cause: after a longjmp, the clean-up takes the model and its data for null
    topic: rl
    slow: true
    budget: 8
    bisect:
      package: mujoco
      range: "<=2.3.0"
      expect: {first_bad: 2.2.0, last_bad: 2.2.1, first_fixed: 2.2.2}
    environments:
      leaking: {python: "3.10", requirements: mujoco==2.2.1, expect: leak}
      fixed: {python: "3.10", requirements: mujoco==2.2.2, expect: [flat, bounded]}

  msgspec-meta-pattern:
    title: Meta(pattern=...) keeps its compiled pattern
    report: https://github.com/jcrist/msgspec/pull/899
    fix: https://github.com/jcrist/msgspec/pull/899
    cause: the compiled pattern gets a reference too many
    finding: Meta came with 0.9.0, so the leak is as old as the type.
    slow: true
    budget: 8
    bisect:
      package: msgspec
      range: ">=0.8,<=0.20.0"
      expect: {first_bad: 0.9.0, last_bad: 0.19.0, first_fixed: 0.20.0}
    environments:
      leaking: {python: "3.11", requirements: msgspec==0.19.0, expect: leak}
      fixed: {python: "3.11", requirements: msgspec==0.20.0, expect: [flat, bounded]}

  msgspec-struct-pickle:
    title: Pickling a Struct keeps the values of its fields
    report: https://github.com/jcrist/msgspec/pull/117
    fix: https://github.com/jcrist/msgspec/pull/117
    cause: the tuple of values is never released
    slow: true
    budget: 8
    bisect:
      package: msgspec
      range: "<=0.7.1"
      expect: {first_bad: 0.0.1, last_bad: 0.6.0, first_fixed: 0.7.0}
    environments:
      leaking: {python: "3.9", requirements: msgspec==0.6.0, expect: leak}
      fixed: {python: "3.9", requirements: msgspec==0.7.0, expect: [flat, bounded]}

  numpy-copyto-overlap:
    title: copyto between overlapping arrays leaks when where is False
    report: https://github.com/numpy/numpy/pull/31968
    fix: https://github.com/numpy/numpy/pull/32114
    cause: an early return skips the release of the source's temporary copy
    slow: true
    budget: 8
    bisect:
      package: numpy
      range: ">=1.13.0,<=2.5.2"
      wheels_only: true
      expect: {last_clean: 1.13.3, first_bad: 1.14.0, last_bad: 2.5.1, first_fixed: 2.5.2}
    environments:
      leaking: {python: "3.12", requirements: numpy==2.5.1, expect: leak}
      fixed: {python: "3.12", requirements: numpy==2.5.2, expect: [flat, bounded]}

  numpy-multi-index:
    title: Setting an iterator's multi_index keeps the indices
    report: https://github.com/numpy/numpy/pull/19396
    fix: https://github.com/numpy/numpy/pull/19500
    cause: each index is released only after an error
    slow: true
    budget: 8
    bisect:
      package: numpy
      range: ">=1.11.3,<=1.21.2"
      wheels_only: true
      expect: {first_bad: 1.11.3, last_bad: 1.21.0, first_fixed: 1.21.1}
    environments:
      leaking: {python: "3.7", requirements: numpy==1.21.0, expect: leak}
      fixed: {python: "3.7", requirements: numpy==1.21.1, expect: [flat, bounded]}

  numpy-tofile-error:
    title: A tofile that fails leaves a descriptor open
    report: https://github.com/numpy/numpy/pull/17598
    fix: https://github.com/numpy/numpy/pull/17775
    cause: the duplicate of the file's descriptor is closed only after a success
    slow: true
    budget: 8
    bisect:
      package: numpy
      range: ">=1.11.3,<=1.20.0"
      wheels_only: true
      expect: {first_bad: 1.11.3, last_bad: 1.19.4, first_fixed: 1.19.5, resource: fds}
    environments:
      leaking: {python: "3.7", requirements: numpy==1.19.4, expect: {verdicts: leak, resource: fds}}
      fixed: {python: "3.7", requirements: numpy==1.19.5, expect: [flat, bounded]}

  orjson-aware-datetime:
    title: Dumping a datetime with a pytz time zone leaks a datetime
    report: https://github.com/ijl/orjson/blob/HEAD/CHANGELOG.md
    fix: https://github.com/ijl/orjson/commit/2ef8f67b0187fd4b0e8dd3c92b10426bf0093c39
    cause: the results of the time zone's methods are never released
    finding: Releases before 2.0.0 cannot dump a datetime, so the leak is as old as the feature.
    slow: true
    requirements: [pytz]
    budget: 8
    bisect:
      package: orjson
      range: ">=1.3.1,<=3.6.0"
      wheels_only: true
      expect: {first_bad: 2.0.0, last_bad: 3.5.3, first_fixed: 3.5.4}
    environments:
      leaking: {python: "3.9", requirements: orjson==3.5.3, expect: leak}
      fixed: {python: "3.9", requirements: orjson==3.5.4, expect: [flat, bounded]}

  pandas-json-numbers:
    title: to_json keeps the array behind every numeric column
    report: https://github.com/pandas-dev/pandas/issues/24889
    fix: https://github.com/pandas-dev/pandas/pull/26239
    cause: each number adds a reference to its array
    slow: true
    python: "3.6"
    budget: 8
    bisect:
      package: pandas
      range: ">=0.19.2,<=0.25.3"
      wheels_only: true
      expect: {first_bad: 0.19.2, last_bad: 0.24.2, first_fixed: 0.25.0}
    environments:
      leaking: {requirements: pandas==0.24.2, expect: leak}
      fixed: {requirements: pandas==0.25.0, expect: [flat, bounded]}

  pandas-json-iso-dates:
    title: to_json leaks the text of every ISO date
    report: https://github.com/pandas-dev/pandas/issues/40443
    fix: https://github.com/pandas-dev/pandas/pull/50794
    cause: the C string of each date is never freed
    finding: The leak for each date begins with 1.0.0. 0.25.3 has a smaller one, which this fix is not about.
    slow: true
    budget: 8
    bisect:
      package: pandas
      range: ">=0.25.3,<=2.0.0"
      wheels_only: true
      expect: {first_bad: 0.25.3, last_bad: 1.5.3, first_fixed: 2.0.0}
    environments:
      leaking: {python: "3.11", requirements: pandas==1.5.3, expect: leak}
      fixed: {python: "3.11", requirements: pandas==2.0.0, expect: [flat, bounded]}

  pandas-json-time-zones:
    title: to_json leaks for every date that has a time zone
    report: https://github.com/pandas-dev/pandas/issues/62204
    fix: https://github.com/pandas-dev/pandas/pull/62210
    cause: the attributes read from each timestamp are never released
    finding: The leak for each date begins with 0.24.0. Older releases have a smaller one, which this fix is not about.
    slow: true
    budget: 8
    bisect:
      package: pandas
      range: ">=0.19.2,<=2.3.3"
      wheels_only: true
      expect: {first_bad: 0.19.2, last_bad: 2.3.2, first_fixed: 2.3.3}
    environments:
      leaking: {python: "3.11", requirements: pandas==2.3.2, expect: leak}
      fixed: {python: "3.11", requirements: pandas==2.3.3, expect: [flat, bounded]}

  pygame-vector-string:
    title: A vector that is built from a string keeps the string
    report: https://github.com/pygame/pygame/pull/3590
    fix: https://github.com/pygame/pygame/pull/3590
    cause: the parser never releases its reference to the string
    topic: rl
    slow: true
    variables: {SDL_VIDEODRIVER: dummy}
    budget: 8
    bisect:
      package: pygame
      range: "<=2.3.0"
      wheels_only: true
      expect: {first_bad: 1.9.3, last_bad: 2.1.3, first_fixed: 2.2.0}
    environments:
      leaking: {python: "3.11", requirements: pygame==2.1.3, expect: leak}
      fixed: {python: "3.11", requirements: pygame==2.2.0, expect: [flat, bounded]}

  pillow-truncated-png:
    title: Loading a truncated PNG leaks the decoder's buffers
    report: https://github.com/python-pillow/Pillow/pull/2541
    fix: https://github.com/python-pillow/Pillow/pull/2541
    cause: zlib's state is not freed when the data ends early
    slow: true
    python: "3.6"
    budget: 8
    bisect:
      package: pillow
      range: ">=3.3.0,<=4.3.0"
      expect: {first_bad: 3.3.2, last_bad: 4.1.1, first_fixed: 4.2.0}
    environments:
      leaking: {requirements: pillow==4.1.1, expect: leak}
      fixed: {requirements: pillow==4.2.0, expect: [flat, bounded]}

  rapidjson-object-hook:
    title: What object_hook returns for a nested object is never freed
    report: https://github.com/python-rapidjson/python-rapidjson/issues/115
    fix: https://github.com/python-rapidjson/python-rapidjson/commit/13d964258573293e1a3b7eba75c48fd133c6ee7d
    cause: the hook's result is not released once it is in its parent dict
    slow: true
    python: "3.6"
    budget: 8
    bisect:
      package: python-rapidjson
      range: ">=0.0.10,<=0.7.2"
      expect: {last_clean: 0.0.10, first_bad: 0.0.11, last_bad: 0.6.3, first_fixed: 0.7.0}
    environments:
      leaking: {requirements: python-rapidjson==0.6.3, expect: leak}
      fixed: {requirements: python-rapidjson==0.7.0, expect: [flat, bounded]}

  rapidjson-failed-validation:
    title: A document that fails validation leaks the error's details
    report: https://github.com/python-rapidjson/python-rapidjson/issues/126
    fix: https://github.com/python-rapidjson/python-rapidjson/commit/05ce9d01e8650247b5d4fc8f7de5a1e4f1579949
    cause: the tuple of the error's arguments is never released
    finding: 0.1.0 has no Validator, and the leak is in the first later release that can be installed.
    slow: true
    budget: 8
    bisect:
      package: python-rapidjson
      range: ">=0.1.0,<=0.9.3"
      expect: {first_bad: 0.2.2, last_bad: 0.9.0, first_fixed: 0.9.1}
    environments:
      leaking: {python: "3.7", requirements: python-rapidjson==0.9.0, expect: leak}
      fixed: {python: "3.7", requirements: python-rapidjson==0.9.1, expect: [flat, bounded]}

  gymnasium-record-video:
    title: RecordVideo keeps the frames of the episodes that it has saved
    report: https://github.com/Farama-Foundation/Gymnasium/pull/1378
    fix: https://github.com/Farama-Foundation/Gymnasium/pull/1378
    cause: a clip in a reference cycle holds the frames until a full collection
    topic: rl
    finding: >-
      The frames are cyclic garbage, so the releases are compared by their peak. That of 0.29.1 is lower than in the
      window, but higher than after the fix.
    advice: Call gc.collect() after each recorded episode.
    slow: true
    python: "3.11"
    requirements: [moviepy, setuptools]
    bisect:
      package: gymnasium
      peak: true
      range: ">=0.29.1,<=1.2.1"
      expect: {last_clean: 0.29.1, first_bad: 1.0.0, last_bad: 1.1.1, first_fixed: 1.2.0}

  zstandard-failed-write:
    title: A decompressing writer leaks its buffer when the destination fails
    found_here: true
    cause: the output buffer is not freed when the destination's write() raises
    slow: true
    budget: 8
    bisect:
      package: zstandard
      range: ">=0.10.2,<=0.26.0"
      wheels_only: true
      expect: {last_clean: 0.14.1, first_bad: 0.15.0, last_bad: 0.26.0}
    environments:
      leaking: {python: "3.11", requirements: zstandard==0.26.0, expect: leak}
      connected: {python: "3.11", requirements: zstandard==0.26.0, args: [--connected], expect: [flat, bounded]}

  zstandard-writer-close:
    title: Closing a compressing writer leaks an integer
    report: https://github.com/indygreg/python-zstandard/issues/296
    cause: close() never releases the count that flush() returns
    slow: true
    budget: 8
    bisect:
      package: zstandard
      range: ">=0.10.2,<=0.26.0"
      wheels_only: true
      expect: {last_clean: 0.10.2, first_bad: 0.11.0, last_bad: 0.26.0}
    environments:
      leaking: {python: "3.11", requirements: zstandard==0.26.0, expect: leak}
      tiny: {python: "3.11", requirements: zstandard==0.26.0, args: [--tiny], expect: [flat, bounded]}

  cbor2-tag-cycle:
    title: A tag that is part of a cycle is never freed
    found_here: true
    cause: CBORTag does not show its value to the garbage collector
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: cbor2
      range: ">=5.8,<=6.4.0"
      wheels_only: true
      expect: {last_clean: 5.9.0, first_bad: 6.0.0, last_bad: 6.4.0}
    environments:
      before: {requirements: cbor2==5.9.0, expect: [flat, bounded]}
      leaking: {requirements: cbor2==6.4.0, expect: leak}

  pymunk-batch-buffer:
    title: A batch buffer is never freed
    found_here: true
    cause: the buffer's two C arrays have no finalizer
    topic: rl
    finding: The batch module came with 6.6.0, so the leak is as old as the feature.
    advice: Keep one Buffer, and call its clear() before each use.
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: pymunk
      range: ">=6.6,<=7.4.0"  # every release leaks alike, so there is no window to expect
      wheels_only: true
    environments:
      first: {requirements: pymunk==6.6.0, expect: leak}
      leaking: {requirements: pymunk==7.4.0, expect: leak}
      reused: {requirements: pymunk==7.4.0, args: [--reuse], expect: [flat, bounded]}

  pymunk-space-copy:
    title: Copying a space leaks a record for each pair of shapes in contact
    found_here: true
    cause: restored arbiters are allocated outside the pool that the space frees
    topic: rl
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: pymunk
      range: ">=6.4,<=7.4.0"
      wheels_only: true
      expect: {last_clean: 6.4.0, first_bad: 6.5.0, last_bad: 7.4.0}
    environments:
      before: {requirements: pymunk==6.4.0, expect: [flat, bounded]}
      leaking: {requirements: pymunk==7.4.0, expect: leak}

  h5py-string-dtype:
    title: Reading NumPy's variable-width strings leaks an HDF5 datatype
    found_here: true
    cause: the datatype made for each read or write is never closed
    topic: ml
    finding: Support for these strings came with 3.14.0, so the leak is as old as the feature.
    advice: Read with asstr() instead of astype("T").
    slow: true
    python: "3.11"
    requirements: [numpy==2.2.6]
    budget: 8
    bisect:
      package: h5py
      range: ">=3.14.0,<=3.16.0"  # every release leaks alike, so there is no window to expect
      wheels_only: true
    environments:
      first: {requirements: h5py==3.14.0, expect: leak}
      leaking: {requirements: h5py==3.16.0, expect: leak}
      asstr: {requirements: h5py==3.16.0, args: [--asstr], expect: [flat, bounded]}

  h5py-split-driver:
    title: Opening a file with the split driver leaks
    found_here: true
    cause: HDF5 never closes the property lists of the member files
    advice: Keep the file open, or use the default driver.
    finding: The releases before 3.10.0 leak too, but more slowly.
    slow: true
    budget: 8
    bisect:
      package: h5py
      range: ">=3.1.0,<=3.16.0"
      wheels_only: true
      expect: {last_clean: 3.9.0, first_bad: 3.10.0, last_bad: 3.16.0}
    environments:
      leaking: {python: "3.11", requirements: h5py==3.16.0, expect: leak}
      one-file: {python: "3.11", requirements: h5py==3.16.0, args: [--one-file], expect: [flat, bounded]}

  h5py-elink-fapl:
    title: Asking for the access settings of external links leaks a property list
    found_here: true
    cause: the copy that HDF5 returns is never closed
    advice: Ask for the settings once, and keep the result.
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: h5py
      range: ">=3.12.1,<=3.16.0"  # every release leaks alike, so there is no window to expect
      wheels_only: true
    environments:
      leaking: {requirements: h5py==3.16.0, expect: leak}
      prefix: {requirements: h5py==3.16.0, args: [--prefix], expect: [flat, bounded]}

  h5py-vlen-read:
    title: Reading a ragged dataset leaks a dtype
    found_here: true
    cause: the elements' dtype gets a reference that nothing releases
    advice: Store the rows padded to one length.
    topic: ml
    slow: true
    budget: 8
    bisect:
      package: h5py
      range: ">=2.10.0,<=3.16.0"
      wheels_only: true
      expect: {last_clean: 2.10.0, first_bad: 3.0.0, last_bad: 3.16.0}
    environments:
      leaking: {python: "3.11", requirements: h5py==3.16.0, expect: leak}
      padded: {python: "3.11", requirements: h5py==3.16.0, args: [--padded], expect: [flat, bounded]}

  h5py-fixed-strings:
    title: Reading variable-length strings at a fixed width leaks every string
    found_here: true
    cause: the strings that HDF5 allocated are copied and never freed
    topic: ml
    advice: Read the strings as objects, and convert them with NumPy.
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: h5py
      range: ">=3.12.1,<=3.16.0"  # every release leaks alike, so there is no window to expect
      wheels_only: true
    environments:
      leaking: {requirements: h5py==3.16.0, expect: leak}
      convert-later: {requirements: h5py==3.16.0, args: [--convert-later], expect: [flat, bounded]}

  h5py-fill-value:
    title: Asking a dataset of strings for its fill value leaks the string
    report: https://github.com/h5py/h5py/pull/2960
    cause: the string that HDF5 allocated is copied and never freed
    advice: Read fillvalue once, and keep the result.
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: h5py
      range: ">=3.12.1,<=3.16.0"  # every release leaks alike, so there is no window to expect
      wheels_only: true
    environments:
      leaking: {requirements: h5py==3.16.0, expect: leak}
      numbers: {requirements: h5py==3.16.0, args: [--numbers], expect: [flat, bounded]}

  shapely-curved-geometry:
    title: Reading a curved geometry leaks all of it
    found_here: true
    cause: a parsed geometry of an unsupported type is never destroyed
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: shapely
      range: ">=2.0.6,<=2.2.0"
      wheels_only: true
      expect: {last_clean: 2.0.7, first_bad: 2.1.0, last_bad: 2.2.0}
    environments:
      before: {requirements: shapely==2.0.7, expect: [flat, bounded]}
      leaking: {requirements: shapely==2.2.0, expect: leak}

  shapely-short-ring:
    title: A ring with too few points leaks its coordinates
    found_here: true
    cause: the coordinate sequence is not destroyed when it proves too short
    slow: true
    python: "3.11"
    budget: 8
    bisect:
      package: shapely
      range: ">=2.0.6,<=2.2.0"
      wheels_only: true
      expect: {last_clean: 2.0.7, first_bad: 2.1.0, last_bad: 2.2.0}
    environments:
      before: {requirements: shapely==2.0.7, expect: [flat, bounded]}
      leaking: {requirements: shapely==2.2.0, expect: leak}
