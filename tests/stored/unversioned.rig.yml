%YAML 1.2
---
K1: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 522.19253988121272, 0., 319.5, 0., 522.19253988121272, 239.5,
       0., 0., 1. ]
D1: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data: [ 0., 0., 0., 0., 0. ]
K2: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 522.19253988121272, 0., 319.5, 0., 522.19253988121272, 239.5,
       0., 0., 1. ]
D2: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data: [ 0., 0., 0., 0., 0. ]
R: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1., 0., 0., 0., 1., 0., 0., 0., 1. ]
T: !!opencv-matrix
   rows: 3
   cols: 1
   dt: d
   data: [ -0.12, 0., 0. ]
unit: m
image_width: 640
image_height: 480
