import os

import torch

# With no GPU, Triton's interpreter runs the kernels. It reads this as they are defined.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
