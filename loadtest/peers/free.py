"""The worker with a transformer that costs nothing and finds nothing, to show what else limits one process."""

import numpy as np

from tidegate.cli import main
from tidegate.scoring.judge import FIRST_TOKEN
from tidegate.scoring.runtime import Runtime

if __name__ == "__main__":
    Runtime.__call__ = lambda _, ids, lengths: np.zeros((len(ids), FIRST_TOKEN + ids.shape[1]), np.float32)  # type: ignore[method-assign,assignment]
    main()
