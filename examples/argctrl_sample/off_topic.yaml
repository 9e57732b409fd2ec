# Model-written sample text. The views in it are nobody's, and its claims are not checked.
pages:
  - title: "Lentil soup for a wet evening"
    paragraphs:
      - >-
        Chop an onion, two carrots and a stick of celery into pieces of uniform size.
        Soften them in olive oil while you rinse a mug of red lentils.
        Add stock and a bay leaf, then simmer until the lentils fall apart.
      - >-
        A squeeze of lemon at the end brightens the whole pot.
        I freeze the peelings for the next batch of stock, so very little goes to waste.
        The soup thickens overnight and may need a splash of water the next day.
  - title: "Cycling the old canal path"
    paragraphs:
      - >-
        We left the lock keeper's cottage just after seven, with mist still lying on the water.
        The first stretch is smooth gravel, but tree roots take over beyond the aqueduct.
        A heron kept pace with us for nearly a mile.
      - >-
        Wide tyres are the better choice here because the cobbles under the bridges are slippery.
        The tea room at the halfway point closes on Mondays.
        We took the train home and were asleep before the second stop.
  - title: "Neighbours go to court over a fence"
    paragraphs:
      - >-
        A lawsuit about a cedar fence reached the county court this week.
        The plaintiff says it stands on her side of the boundary and cuts off a pear tree she planted.
        Her neighbour replies that he followed the line of the old posts.
      - >-
        Each side has hired a surveyor, and the two maps disagree by about the width of a wheelbarrow.
        The judge asked whether anyone had considered sharing the pears.
        Closing arguments are expected after a visit to the garden next month.
  - title: "A nuclear family reunion"
    paragraphs:
      - >-
        This year we kept the reunion to the nuclear family, which meant our parents, my two brothers and me.
        We rented a cabin by the lake where we used to spend our summers.
        Dad brought the same board game and the same disputed rule book.
      - >-
        It rained on Saturday, so we sorted a suitcase of old photographs.
        Nobody could name the man holding the trout in the oldest one.
        The cousins are invited next year, and one of them may know.
  - title: "Tomatoes on a windy balcony"
    paragraphs:
      - >-
        My balcony faces south and catches every gust that comes up the street.
        Bush varieties cope with it better than tall ones, which snapped twice last summer.
        I now tie the pots to the railing with strips of an old shirt.
      - >-
        In July the plants need water every morning.
        Feeding starts once the first flowers have set.
        Whatever is still green in October goes into chutney.
comments:
  - subreddit: Cooking
    body: |-
      Dry the mushrooms before they go into the pan. They brown much faster if you leave some space between them.
  - subreddit: bicycling
    body: |-
      My chain skips whenever I stand up on a hill. Is that a worn cassette, or could the cable just be loose?
  - subreddit: legaladvice
    body: |-
      &gt; Can I just take the fence down myself?

      I would wait until the lawsuit is settled. Photograph the posts and keep a copy of the survey.
  - subreddit: CasualConversation
    body: |-
      Our nuclear family reunion was supposed to be five people and one picnic blanket. Then my aunt heard about it, and we had to borrow chairs from next door.
  - subreddit: Breadit
    body: |-
      **Let the loaf cool before slicing it.** I ignored that advice for a year and blamed the flour for the gummy middle.
  - subreddit: bicycling
    body: |-
      I put the route notes [on this page](https://example.org/canal-ride). The footbridge is closed until spring, so follow the lane past the mill.
  - subreddit: gardening
    body: |-
      Something has eaten every one of my bean seedlings. There are no slime trails, and the pigeons look suspiciously content.
  - subreddit: Cooking
    body: |-
      Yesterday's rice fries better than fresh rice because the grains have dried out. Push it to one side before you crack in the eggs.
  - subreddit: legaladvice
    body: |-
      We had a similar boundary dispute over a hedge. Mediation took one afternoon, and we now take turns trimming it.
  - subreddit: bicycling
    body: |-
      Mudguards were the best thing I ever added to my commuter bike. My socks are dry, and the person behind me has stopped complaining.
  - subreddit: boardgames
    body: |-
      Can anyone suggest a game for four that takes under an hour? My grandmother wins everything involving cards, so we would like to try tiles.
  - subreddit: CasualConversation
    body: |-
      I finally finished the jigsaw of the lighthouse. The last piece turned up in the dog's bed, only slightly chewed.
