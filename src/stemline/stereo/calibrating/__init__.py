"""From pictures of a chessboard or a ChArUco board to a rig."""
